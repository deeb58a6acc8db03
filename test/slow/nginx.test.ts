import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { canBind, freePort } from '../../scripts/control-plane/ports.js';
import { findNginx } from '../../scripts/control-plane/tools.js';
import { startTunnel } from '../integration/plugin/relays.js';
import {
  cluster,
  kubectl,
  lease,
  namespace,
  startCommand,
  succeed,
  tempDirectory,
  until,
  useNamespace,
} from '../support/index.js';

/** nginx in front of the API server. It logs the protocol and the authority of each request. */
async function startNginx(program: string) {
  const [folder, port] = [tempDirectory(), await freePort()];
  const file = (name: string, text: string) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];
  const configuration = `
    ${process.getuid?.() === 0 ? 'user root;' : ''}
    daemon off; master_process off; pid ${folder}/pid; events {}
    http {
      ${temporary.map((name) => `${name}_temp_path ${folder};`).join(' ')}
      log_format brief '$server_protocol $http_host';
      access_log ${file('log', '')} brief;
      server {
        listen 127.0.0.1:${port} ssl; listen [::1]:${port} ssl; http2 on;
        ssl_certificate ${file('crt', cluster().read('serving.crt'))};
        ssl_certificate_key ${file('key', cluster().read('serving.key'))};
        location / { proxy_pass ${cluster().server}; proxy_http_version 1.1; proxy_buffering off; }
      }
    }`;
  startCommand(program, ['-e', 'stderr', '-p', folder, '-c', file('nginx.conf', configuration)]);
  await until(async () => readFileSync(join(folder, 'pid')) && !(await canBind('::1', port)));
  const takeLog = async () => {
    const text = await until(() => readFileSync(join(folder, 'log'), 'utf8'));
    file('log', '');
    return [...new Set(text.trim().split('\n'))];
  };
  return { port, file, takeLog };
}

describe('behind real nginx, beside kubectl', () => {
  let program: string;
  before('install nginx', async function () {
    this.timeout(300_000);
    program = (await findNginx()).nginx;
  });
  useNamespace();

  // Only the test's own tunnel knows api.cluster.test, and it leads to nginx whatever the port.
  for (const host of ['api.cluster.test', 'api.cluster.test:443', 'localhost:PORT', '[::1]:PORT']) {
    it(`reaches https://${host} with the same authority, in both protocols`, async () => {
      const { port, file, takeLog } = await startNginx(program);
      const authority = host.replace('PORT', String(port));
      const entry = {
        server: `https://${authority}`,
        'certificate-authority': cluster().caFile,
        'tls-server-name': 'kubernetes',
        ...(host === authority && {
          'proxy-url': `http://${(await startTunnel({ port })).address}`,
        }),
      };
      const config = {
        'current-context': 'a',
        clusters: [{ name: 'a', cluster: entry }],
        users: [{ name: 'a', user: { token: cluster().tokens.alice } }],
        contexts: [{ name: 'a', context: { cluster: 'a', user: 'a', namespace: namespace() } }],
      };
      const kubeconfig = file('kubeconfig', JSON.stringify(config));
      for (const [DISABLE_HTTP2, protocol] of [
        ['', 'HTTP/2.0'],
        ['1', 'HTTP/1.1'],
      ]) {
        const options = { kubeconfig, env: { DISABLE_HTTP2 } };
        await succeed(kubectl('get leases', options));
        expect(await takeLog()).to.eql([`${protocol} ${authority}`]);
        await succeed(lease('run x -- true', options));
        expect(await takeLog()).to.eql([`${protocol} ${authority}`]);
      }
    });
  }
});
