import { expect } from 'chai';
import fc from 'fast-check';
import { readCommandLine } from '../../../plugin/cli/command-line.js';
import { COMMANDS } from '../../../plugin/commands/index.js';
import { formatDuration, formatSeconds, parseDurationMs } from '../../../shared/text/duration.js';

function suggestionsFor(line: string) {
  try {
    readCommandLine(COMMANDS, line.split(' '));
  } catch (error) {
    expect(error.message).to.match(/^unknown command/);
    return [...error.message.matchAll(/"kubectl lease (\w[\w ]*)"/g)].map(([, name]) => name);
  }
  throw new Error(`${line} is a command`);
}

describe('an unknown verb', () => {
  for (const [line, ...names] of [
    ['lsit', 'list'],
    ['aquire x --ttl 5s', 'acquire'],
    ['Release x', 'release'],
    ['heart', 'heartbeat'],
    ['pause --for 1h', 'reaper pause'],
    ['resume', 'reaper resume'],
    ['status', 'reaper status'],
    ['reaper stauts', 'reaper status'],
    ['reapr status', 'reaper status', 'reaper pause', 'reaper resume'],
    ['lock x', 'run', 'acquire'],
    ['unlock x', 'release', 'break'],
    ['extend x', 'renew'],
    ['frobnicate'],
    ['x'.repeat(100_000)],
  ]) {
    it(`"${line.slice(0, 20)}" suggests ${names.join(' or ') || 'nothing'}`, () => {
      expect(suggestionsFor(line)).to.eql(names);
    });
  }
});

describe('a duration in a message', () => {
  it('is written as in the tables, with nothing left off', () => {
    const seconds = [0.5, 60, 119, 120, 650, 3600, 7230, 86_400, 9 * 86_400 + 1];
    expect(seconds.map(formatSeconds).join(' ')).to.equal(
      '0.5s 60s 119s 2m 10m50s 60m 120m30s 24h 9d1s',
    );
  });

  it('can be given back to a flag, and starts as the table has it', () => {
    const property = fc.property(fc.integer({ min: 0, max: 2 ** 31 - 1 }), (seconds) => {
      const text = formatSeconds(seconds);
      return (
        parseDurationMs(text) === seconds * 1000 && text.startsWith(formatDuration(seconds * 1000))
      );
    });
    fc.assert(property, { seed: 1 });
  });

  it('shows days in its error', () => {
    expect(() => parseDurationMs('1w')).to.throw(/7d/);
  });
});
