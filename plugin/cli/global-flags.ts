import { durationMs, repeated, text, toggle, value, wholeNumber } from '../../shared/flags/flag.js';
import { checkNamespace } from '../../shared/text/names.js';

/** kubectl's own, with the meaning that kubectl gives them. */
export const CONNECTION_FLAGS = {
  namespace: value('The namespace', (given) => given && checkNamespace(given), 'n'),
  kubeconfig: text('The kubeconfig file to use, in place of KUBECONFIG'),
  context: text('The kubeconfig context to use'),
  cluster: text('The kubeconfig cluster to use'),
  user: text('The kubeconfig user to use'),
  server: text('The address of the API server', 's'),
  token: text('A bearer token'),
  as: text('A user to impersonate'),
  'as-group': repeated('A group to impersonate; may be repeated', (groups) => groups),
  'as-uid': text('A UID to impersonate'),
  'certificate-authority': text("A file with the certificate of the server's authority"),
  'client-certificate': text('A client certificate file'),
  'client-key': text('A client key file'),
  'tls-server-name': text("The name to expect in the server's certificate"),
  'insecure-skip-tls-verify': toggle("Don't check the server's certificate"),
};

export const GLOBAL_FLAGS = {
  ...CONNECTION_FLAGS,
  'request-timeout': durationMs('How long to wait for one request; 0 is no limit (default 30s)'),
  v: { ...value('Above 0, log each request, and show stack traces', wholeNumber, 'v'), bare: '6' },
  help: toggle('Show help', 'h'),
};
