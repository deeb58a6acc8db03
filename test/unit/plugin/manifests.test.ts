import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { parseManifests, readManifests } from '../../../plugin/commands/heartbeat/manifests.js';
import { formatManifests } from '../../../plugin/output/objects.js';
import { tempDirectory } from '../../support/index.js';

const yaml = (name: string) => `apiVersion: v1\nkind: Secret\nmetadata:\n  name: ${name}\n`;
const object = (name: string) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name } });
const parse = (text: string | Buffer) => parseManifests(Buffer.from(text), 'file');
const TWO = `${yaml('a')}---\n${yaml('b')}`;
const LIST = { apiVersion: 'v1', kind: 'List', items: [object('a'), object('b')] };

describe('manifests', () => {
  const forms = {
    "Helm's output": `---\n# Source: a\n${yaml('a')}---\n# Source: empty\n---\n${yaml('b')}\n---\n`,
    'CRLF and a BOM': `\ufeff${TWO.replaceAll('\n', '\r\n')}`,
    'UTF-16': Buffer.from(`\ufeff${TWO}`, 'utf16le'),
    'a JSON List with tabs': JSON.stringify(LIST, null, '\t'),
    'a separator that touches its comment': `${yaml('a')}---# b\n${yaml('b')}`,
    'joined files that each have a BOM': `\ufeff${yaml('a')}---\r\n\ufeff${yaml('b')}`,
    'JSON objects with nothing between them': LIST.items.map((one) => JSON.stringify(one)).join(''),
    'JSON, and then YAML': `${JSON.stringify(object('a'))}\n---\n${yaml('b')}`,
    'a typed List whose items have no kind': JSON.stringify({
      ...LIST,
      kind: 'SecretList',
      items: LIST.items.map(({ metadata }) => ({ metadata })),
    }),
    "jq's output": LIST.items.map((item) => JSON.stringify(item, null, 2)).join('\n'),
  };
  for (const [name, text] of Object.entries(forms)) {
    it(`are read from ${name}`, () => expect(parse(text)).to.eql(LIST.items));
  }

  it('keep the meaning that kubectl gives each value, in both output formats', () => {
    const read = parse(
      `${yaml('a')}x: ["0755", "yes", "1e3", 0755, yes, off, 2024-01-01, 1:30, 9223372036854775807, ~]`,
    );
    const x = ['0755', 'yes', '1e3', 493, true, false, '2024-01-01', '1:30', 2n ** 63n - 1n, null];
    expect(read).to.eql([{ ...object('a'), x }]);
    for (const format of ['yaml', 'json'] as const)
      expect(parse(formatManifests(format, read))).to.eql(read);
  });

  it('keep a string whole that looks like the end of an object, or like a number to Go', () => {
    const x = ['}{', '"}\n{', '\\', '0b-1', '0_x1f', '-_1', '1_e3', '---# a'];
    const objects = LIST.items.map((one) => ({ ...one, x }));
    expect(parse(objects.map((one) => JSON.stringify(one)).join(''))).to.eql(objects);
    expect(parse(formatManifests('yaml', objects))).to.eql(objects);
    expect(parse(`${yaml('a')}x: [0b-1, 0_x1f, -_1, 1_e3, 1e999, 0x1ffffffffffffffff]`)).to.eql([
      { ...object('a'), x: [-1, 31, -1, 1000, '1e999', '0x1ffffffffffffffff'] },
    ]);
  });

  it('keep a real U+FFFD, and are refused for bytes that cannot be decoded, even beside one', () => {
    const text = `${yaml('a')}x: \ufffd`;
    expect(parse(text)).to.eql([{ ...object('a'), x: '\ufffd' }]);
    const mixed = Buffer.concat([Buffer.from(text), Buffer.from('\xe9', 'latin1')]);
    expect(() => parse(mixed)).to.throw('file: it is not UTF-8');
    expect(() => parse(Buffer.from(`\ufeff${text}\ud800`, 'utf16le'))).to.throw('not UTF-16');
    expect(parse(Buffer.from(`\ufeff${text}`, 'utf16le').swap16())).to.eql(parse(text));
  });

  const deep = (value: string) => `${'{a: '.repeat(90)}${value}${'}'.repeat(90)}`;
  const huge = [
    ['many deep values', () => deep(`[${'1,'.repeat(60_000)}]`), '8 MiB of indentation'],
    ['many deep lines', () => deep(`"${'a\\n'.repeat(60_000)}"`), '8 MiB of indentation'],
    // The bracket is never closed, so this limit is met before the end is read.
    ['millions of values', () => `[${'1,'.repeat(3_900_000)}`, '500000 values'],
    ['a huge value', () => `.${'1'.repeat(7_000_000)}x`, '4 MiB in one value'],
    ['endless nesting', () => '['.repeat(1_000_000), '100 levels'],
  ] as const;
  for (const [title, value, limit] of huge) {
    it(`are refused for ${title}, by the name of the limit`, () => {
      expect(() => parse(`${yaml('a')}x: ${value()}`)).to.throw(`over the limit of ${limit}`);
    });
  }

  it('share the limits between files', async () => {
    const path = join(tempDirectory(), 'a.yaml');
    writeFileSync(path, `${yaml('a')}x: ${deep(`[${'1,'.repeat(30_000)}]`)}`);
    expect(await readManifests([path])).to.have.length(1);
    expect(await readManifests([path, path]).catch(String)).to.contain('over the limit');
  });

  it('keep a long word that begins like a number', () => {
    const x = `.${'1_'.repeat(1_900_000)}x`;
    expect(parse(formatManifests('yaml', parse(`${yaml('a')}x: ${x}`)))).to.eql([
      { ...object('a'), x },
    ]);
  });

  it('are refused with the place of the fault, or past the limit', async () => {
    expect(() => parse(`${yaml('a')}---\nNAME: web`)).to.throw('document 2: it needs apiVersion');
    expect(() => parse(`${yaml('a')}\ufeff${yaml('b')}`)).to.throw('byte order mark');
    expect(() => parse(Buffer.from(`${yaml('a')}x: \xe9`, 'latin1'))).to.throw('not UTF-8');
    expect(String(await readManifests(['/dev/zero']).catch((error) => error))).to.contain('8 MiB');
  });
});
