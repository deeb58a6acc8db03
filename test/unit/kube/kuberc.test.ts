import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { allowedCommand } from '../../../shared/kube/config/kuberc.js';
import { connectionFrom } from '../../../shared/library/caller-config.js';
import { tempDirectory } from '../../support/sandbox.js';

const HEAD = 'apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n';
const DENY = `${HEAD}credentialPluginPolicy: DenyAll\n`;
const allow = (entry: string) =>
  `${HEAD}credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{${entry}}]\n`;

/** `~` in the text is the home folder, whose bin/login is on PATH. */
function homeWith(kuberc: string) {
  const HOME = tempDirectory();
  for (const folder of ['.kube', 'bin']) mkdirSync(join(HOME, folder));
  writeFileSync(join(HOME, 'bin/login'), '', { mode: 0o755 });
  writeFileSync(join(HOME, '.kube/kuberc'), kuberc.replace('~', HOME));
  return { HOME, PATH: join(HOME, 'bin') };
}

describe("kuberc's policy for exec plugins", () => {
  const cases: [string, string, string, object, string | RegExp][] = [
    ['no policy', HEAD, 'login', {}, 'login'],
    ['DenyAll', DENY, 'login', {}, /"DenyAll"/],
    ['DenyAll in a later document', `kind: Other\n---\n${DENY}`, 'login', {}, /"DenyAll"/],
    ['DenyAll, and KUBERC=off', DENY, 'login', { KUBERC: 'off' }, 'login'],
    ['DenyAll, and the feature off', DENY, 'login', { KUBECTL_KUBERC: 'false' }, 'login'],
    ['an unknown policy', DENY.replace('DenyAll', 'denyall'), 'login', {}, /"denyall"/],
    ['a listed name', allow('name: login'), 'login', {}, '~/bin/login'],
    ['a listed name, run by its path', allow('command: login'), '~/bin/login', {}, '~/bin/login'],
    ['a listed path, run by its name', allow('name: ~/bin/login'), 'login', {}, '~/bin/login'],
    ['a namesake elsewhere', allow('name: login'), '~/login', {}, /does not list it/],
    ['a listed name that is missing', allow('name: aws'), 'aws', {}, /was not found/],
    ['a path with dots', allow('name: ~/bin/../bin/login'), 'login', {}, /normalised/],
    ['a list with no policy', `${HEAD}credentialPluginAllowlist: []`, 'login', {}, /needs the/],
    ['a named file that is missing', HEAD, 'login', { KUBERC: '/no/such' }, /cannot use/],
  ];
  for (const [title, kuberc, command, more, expected] of cases) {
    it(`${typeof expected === 'string' ? 'allows' : 'refuses'} with ${title}`, () => {
      const env = { ...homeWith(kuberc), ...more };
      const check = () => allowedCommand(command.replace('~', env.HOME), env);
      if (typeof expected === 'string') expect(check()).to.equal(expected.replace('~', env.HOME));
      else expect(check).to.throw(expected);
    });
  }

  it('is passed over with a warning if the default file is malformed, as in kubectl', () => {
    const warnings: string[] = [];
    expect(allowedCommand('login', homeWith('['), (line) => warnings.push(line))).to.equal('login');
    expect(warnings.join()).to.match(/^Warning: cannot use the kuberc file .*line/);
  });

  it("applies to a library caller's own KubeConfig", async () => {
    for (const token of [undefined, 'beside the plugin']) {
      const config = {
        getCurrentCluster: () => ({ server: 'https://127.0.0.1:1' }),
        getCurrentUser: () => ({ token, exec: { command: 'login' } }),
        getCurrentContext: () => '',
        getContextObject: () => null,
      };
      const outcome = await connectionFrom(config as never, homeWith(DENY))
        .then(({ credentials }) => credentials.get())
        .catch((error) => error);
      expect(String(outcome)).to.contain('"DenyAll"');
    }
  });
});
