import { closeSync, constants, openSync } from 'node:fs';
import { expect } from 'chai';
import { logWriter, outputSettled, writeInOrder } from '../../shared/output.js';
import { stuckPipe } from '../integration/process/stuck-pipe.js';
import { afterTest, until } from '../support/index.js';

function openToWrite(path: string, flags = 0) {
  const fd = openSync(path, constants.O_WRONLY | flags);
  afterTest(() => closeSync(fd));
  return fd;
}

describe('output', () => {
  it('keeps the first MiB of a log that is not read, counts the rest, and then goes on', async () => {
    const pipe = stuckPipe();
    const log = logWriter(openToWrite(pipe.path), (count) => log(`dropped ${count}\n`));
    const lines = Array.from({ length: 3000 }, (_, index) => `${String(index).padEnd(1023)}\n`);
    for (const line of lines) log(line);
    await until(() => pipe.read().includes('dropped'), { intervalMs: 1 });
    log('next\n');
    await outputSettled();
    expect(pipe.read()).to.equal(`${lines.slice(0, 1024).join('')}dropped 1976\nnext\n`);
  });

  it('keeps the order of two descriptors of one pipe, even if one is non-blocking', async () => {
    const pipe = stuckPipe();
    const fds = [openToWrite(pipe.path, constants.O_NONBLOCK), openToWrite(pipe.path)];
    const texts = ['a'.repeat(200_000), 'b', 'c', 'd'];
    const written = texts.map((text, index) => writeInOrder(fds[index % 2], text));
    await until(() => pipe.read().endsWith('d'), { intervalMs: 1 });
    await Promise.all(written);
    expect(pipe.read()).to.equal(texts.join(''));
  });
});
