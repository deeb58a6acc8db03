import { expect } from 'chai';
import { retryWarnings } from '../../../plugin/output/streams.js';
import { ApiError, NetworkError } from '../../../shared/kube/errors.js';
import fc from 'fast-check';
import { load } from 'js-yaml';
import { escapeText } from '../../../shared/text/escape.js';
import { formatOne } from '../../../plugin/output/objects.js';

const DANGEROUS = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/u;
const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.string({
    unit: fc.constantFrom(...'a1_ :#"\\\n\r\t\x1b\x7f\x85\x9b\u2028\u202e\u2066\ufeffé'),
  }),
);

describe('text from the cluster', () => {
  it('is left alone when it is harmless, in any script', () => {
    const harmless = 'DOMAIN\\zoë 山田 👩‍💻 "x"';
    expect(escapeText(harmless)).to.equal(harmless);
  });

  it('can never move the cursor or reorder a line', () => {
    expect(escapeText('a\n\x1b[2J')).to.equal('a\\n\\u001b[2J');
    const property = fc.property(text, (value) => !DANGEROUS.test(escapeText(value)));
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  for (const [format, read] of [
    ['json', JSON.parse],
    ['yaml', load],
  ] as const) {
    it(`is harmless in ${format}, and reads back unchanged`, () => {
      const property = fc.property(text, (value) => {
        const object = { metadata: { name: 'a', annotations: { value } } };
        const printed = formatOne(format, object);
        expect(printed.replaceAll('\n', '')).not.to.match(DANGEROUS);
        expect(read(printed)).to.eql(object);
      });
      fc.assert(property, { seed: 1, numRuns: 500 });
    });
  }
});

describe('warnings of a fault that will be retried', () => {
  it('take one line for each fault, however many requests it fails', () => {
    const lines: string[] = [];
    const warn = retryWarnings({ warn: (line) => lines.push(line) } as never);
    for (let round = 0; round < 20; round++)
      for (const verb of ['get', 'list', 'watch']) warn(new ApiError(403, `cannot ${verb}`));
    for (const seconds of [5, 4.9]) warn(new NetworkError(`no answer in ${seconds}s`, true));
    expect(lines).to.eql(['cannot get; trying again', 'no answer in 5s; trying again']);
  });
});
