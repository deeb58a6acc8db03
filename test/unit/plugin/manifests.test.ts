import { expect } from 'chai';
import { parseManifests, readManifests } from '../../../plugin/commands/heartbeat/manifests.js';
import { formatManifests } from '../../../plugin/output/objects.js';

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

  it('are refused with the place of the fault, or past the limit', async () => {
    expect(() => parse(`${yaml('a')}---\nNAME: web`)).to.throw('document 2: it needs apiVersion');
    expect(() => parse(Buffer.from(`${yaml('a')}x: \xe9`, 'latin1'))).to.throw('not UTF-8');
    expect(String(await readManifests(['/dev/zero']).catch((error) => error))).to.contain('8 MiB');
  });
});
