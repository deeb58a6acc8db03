import { expect } from 'chai';
import { InputError } from '../../../shared/text/input-error.js';
import { parseOptions } from '../../../webhook/options.js';

const parse = (line: string) => parseOptions(line.split(' ').filter(Boolean));

describe("the server's flags", () => {
  it("default to a real run, with a grace of ten minutes and the pods' own grace periods", () => {
    expect(parse('')).to.include({
      dryRun: false,
      missingLeaseGraceMs: 600_000,
      gracePeriodSeconds: undefined,
      gcSelector: undefined,
      namespaces: undefined,
      brakeMs: 900_000,
      isBrakeLimitHard: false,
    });
  });

  it('let the last value win, and gather every --stamp-label', () => {
    expect(
      parse(
        '--port 1 --port=2 --stamp-label a=b --stamp-label c=1.10,d= --dry-run --grace-period 0',
      ),
    ).to.deep.include({
      port: 2,
      stampLabels: { a: 'b', c: '1.10', d: '' },
      dryRun: true,
      gracePeriodSeconds: 0,
    });
  });

  it('gather every --namespaces, and take --no-webhook as a flag of its own', () => {
    expect(
      parse('--namespaces a,b --no-webhook --namespaces=b,c --mass-expiry-hold 0'),
    ).to.deep.include({
      namespaces: ['a', 'b', 'c'],
      webhook: undefined,
      brakeMs: 0,
      isBrakeLimitHard: true,
    });
  });

  it('take the value of --dry-run after a space too', () => {
    const lines = ['--dry-run', '--dry-run true', '--dry-run false', '--dry-run --dry-run=false'];
    expect(lines.map((line) => parse(line)?.dryRun)).to.eql([true, true, false, false]);
  });

  for (const [line, message] of [
    ['stray', /Unknown argument/],
    ['-- stray', /unexpected argument/],
    ['--dry-run=yes', /true nor false/],
    ['--dry-run=server', /true nor false/],
    ['--dry-run=', /true nor false/],
    ['--kubeconfig --dry-run', /--kubeconfig needs a value/],
    ['--port', /--port needs a value/],
    ['--port=65536', /--port: .* from 0 to 65535/],
    ['--namespace=Ops', /--namespace: invalid namespace/],
    ['--gc-selector=', /--gc-selector: .*empty/],
    ['--missing-lease-grace=0s', /--missing-lease-grace: .*1s at least/],
    ['--max-skew=soon', /--max-skew: .*not a duration/],
    ['--max-reaps-per-second=0', /from 1 to/],
    ['--leader-ttl=1s', /5s at least/],
    ['--stamp-label=kubectl-lease.io/gc=true', /reserved/],
    ['--tls-cert=a', /together/],
    ['--namespaces=', /--namespaces: invalid namespace ""/],
    ['--namespaces=a,,b', /--namespaces: invalid namespace ""/],
    ['--namespaces=*', /--namespaces: invalid namespace/],
    ['--mass-expiry-hold=-1s', /--mass-expiry-hold: .*not a duration/],
    ['--no-webhook=maybe', /true nor false/],
    ['--no-webhook --tls-cert=a --tls-key=b', /no use for --tls-cert/],
    ['--webhook-configuration=a/b', /--webhook-configuration: invalid name/],
  ] as const) {
    it(`refuse ${line}`, () => expect(() => parse(line)).to.throw(InputError, message));
  }
});
