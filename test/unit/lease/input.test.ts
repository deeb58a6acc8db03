import { expect } from 'chai';
import fc from 'fast-check';
import { GC_LABEL } from '../../../shared/lease/labels.js';
import { checkTtlSeconds, formatDuration, parseDurationMs } from '../../../shared/text/duration.js';
import { InputError } from '../../../shared/text/input-error.js';
import { checkLabels, isName, isNamespace, parseLabels } from '../../../shared/text/names.js';
import { SEEDED } from './samples.js';

describe('a duration', () => {
  it('is read as Go writes it, with days, or as bare seconds', () => {
    const cases = {
      0: 0,
      5: 5000,
      '250ms': 250,
      '1h30m': 5_400_000,
      '1.1s': 1100,
      '2d': 172_800_000,
    };
    for (const [text, ms] of Object.entries(cases)) expect(parseDurationMs(text)).to.equal(ms);
  });

  it('is refused rather than half understood', () => {
    for (const text of [
      '',
      's',
      '-1s',
      '1h30',
      '1 m',
      '5M',
      '1e3',
      '0x10',
      '1,5h',
      '99999d',
      '5s\n',
    ]) {
      expect(() => parseDurationMs(text), text).to.throw(InputError);
    }
    for (const seconds of [0, 1.5, NaN, 2 ** 31]) {
      expect(() => checkTtlSeconds(seconds, 1)).to.throw(InputError);
    }
  });

  it("is shown in the steps of kubectl's AGE", () => {
    const shown = [-5, 119, 120, 125, 600, 10_799, 11_000, 30_000, 180_000, 700_000].map(
      (seconds) => formatDuration(seconds * 1000),
    );
    expect(shown.join(' ')).to.equal('0s 119s 2m 2m5s 10m 179m 3h3m 8h 2d2h 8d');
  });

  it('reads back from how it is shown, rounded down by an eighth at most', () => {
    const property = fc.property(fc.oneof(fc.nat(1e6), fc.nat()), (seconds) => {
      const back = parseDurationMs(formatDuration(seconds * 1000)) / 1000;
      expect(back).to.be.within(seconds * 0.875, seconds);
    });
    fc.assert(property, SEEDED);
  });
});

describe('names and labels', () => {
  it('follow the rules of Kubernetes', () => {
    const good = ['a', '0', 'a-b.c', 'a'.repeat(253)];
    const bad = ['', 'A', '-a', 'a.', 'a..b', 'a_b', 'a/b', 'a\n', 'é', 'a'.repeat(254)];
    expect([...good, ...bad].filter(isName)).to.eql(good);
    expect(['a-b', 'a.b', 'a'.repeat(64)].filter(isNamespace)).to.eql(['a-b']);
  });

  it('never let a name change the meaning of a URL or a selector', () => {
    const text = fc.string({ unit: fc.constantFrom(...'aaab0-./%?,=\n'), maxLength: 5 });
    const property = fc.property(text.filter(isName), (name) => {
      expect(new URL(`http://a.test/x/${name}`).pathname).to.equal(
        `/x/${encodeURIComponent(name)}`,
      );
    });
    fc.assert(property, SEEDED);
  });

  it('take labels from several arguments, the last one winning', () => {
    const labels = checkLabels(parseLabels(['a=1,example.com/b=', 'a=2']));
    expect(labels).to.eql({ a: '2', 'example.com/b': '' });
  });

  it('refuse a malformed label, and a reserved one unless it is allowed', () => {
    const long = `a=${'b'.repeat(64)}`;
    for (const text of [
      'a',
      '=b',
      'a=b c',
      'a=b=c',
      '/a=b',
      '__proto__=a',
      long,
      `${GC_LABEL}=true`,
    ]) {
      expect(() => checkLabels(parseLabels([text])), text).to.throw(InputError);
    }
    expect(checkLabels({ [GC_LABEL]: 'true' }, [GC_LABEL])).to.have.keys(GC_LABEL);
  });
});
