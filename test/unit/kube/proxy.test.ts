import { expect } from 'chai';
import { proxyFor } from '../../../shared/kube/config/proxy.js';

const HTTPS_PROXY = 'http://proxy.test:3128';

describe('the choice of proxy', () => {
  const cases: [string, string, boolean][] = [
    ['api.a.test', '', true],
    ['localhost', '', false],
    ['127.8.9.1', '', false],
    ['[::1]', '', false],
    ['api.a.test', '*', false],
    ['api.a.test', 'b.test, A.Test', false],
    ['a.test', 'a.test', false],
    ['data.test', 'a.test', true],
    ['a.test', '.a.test', true],
    ['api.a.test', '*.a.test', false],
    ['a.test', 'a.test:443', false],
    ['a.test:6443', 'a.test:443', true],
    ['192.0.2.7', '192.0.2.0/24', false],
    ['192.0.2.7', '192.0.2.8/30,192.0.2.0/99,2.7', true],
    ['192.0.2.7', '192.0.2.0/', true],
    ['192.0.2.7:6443', '192.0.2.7:6443', false],
    ['[2001:db8::1]', '2001:db8::/32', false],
    ['[2001:db8::1]', '[2001:DB8:0::1]:443', false],
  ];
  for (const [host, NO_PROXY, isUsed] of cases) {
    it(`${isUsed ? 'uses' : 'skips'} it for ${host} with NO_PROXY=${NO_PROXY}`, () => {
      const proxy = proxyFor(new URL(`https://${host}`), undefined, { HTTPS_PROXY, NO_PROXY });
      expect(proxy?.origin).to.equal(isUsed ? HTTPS_PROXY : undefined);
    });
  }

  it("follows the server's scheme, and prefers the upper-case variable", () => {
    const env = { HTTPS_PROXY, https_proxy: 'other.test' };
    expect(proxyFor(new URL('https://a.test'), undefined, env)?.origin).to.equal(HTTPS_PROXY);
    expect(proxyFor(new URL('http://a.test'), undefined, env)).to.equal(undefined);
  });

  it('refuses an unknown scheme without showing the password', () => {
    expect(() => proxyFor(new URL('https://a.test'), 'ftp://me:hidden@b.test', {}))
      .to.throw(/must be an http/)
      .with.property('message')
      .that.does.not.include('hidden');
  });
});
