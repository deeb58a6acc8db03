import { expect } from 'chai';
import { ApiError, ConfigError, NetworkError } from '../../../shared/kube/errors.js';
import { isFinal, RequestHistory } from '../../../shared/kube/retry.js';
import { VirtualClock } from '../../virtual/clock.js';

const status = (code: number, kind?: string) => () => new ApiError(code, '', kind);

describe('the retry policy', () => {
  const cases = [
    ['a refused connection', () => new NetworkError('', false), true, false],
    ['a request with no answer', () => new NetworkError('', true), false, false],
    ['a failed login', () => new ConfigError(''), true, false],
    ['a 400', status(400), true, true],
    ['a 401', status(401), true, false],
    ['a 403', status(403), true, false],
    ["a balancer's 404", status(404), true, false],
    ['a missing namespace', status(404, 'namespaces'), true, true],
    ['a conflict', status(409), false, false],
    ['a 422', status(422), true, true],
    ['a 429', status(429), false, false],
    ['a 500', status(500), false, false],
    ['a bug', () => new TypeError(''), true, true],
  ] as const;
  for (const [title, make, atFirst, afterSuccess] of cases) {
    it(`takes ${title} as final: ${atFirst} at first, and ${afterSuccess} after a success`, () => {
      const history = new RequestHistory(new VirtualClock());
      const [first, later] = [make(), make()];
      history.failed('GET x', first);
      history.succeeded('GET x');
      history.failed('GET x', later);
      expect([isFinal(first), isFinal(later)]).to.eql([atFirst, afterSuccess]);
    });
  }

  it('takes a 403 as passing only for a minute after a sign of a restart', () => {
    const clock = new VirtualClock();
    const history = new RequestHistory(clock);
    const isRefusalFinal = (request: string) => {
      const error = status(403)();
      history.failed(request, error);
      return isFinal(error);
    };
    history.succeeded('GET x');
    expect(['PUT x', 'GET x', 'PUT x'].map(isRefusalFinal)).to.eql([true, false, false]);
    clock.jump(60_000);
    expect(['PUT x', 'GET x'].map(isRefusalFinal)).to.eql([true, true]);
  });
});
