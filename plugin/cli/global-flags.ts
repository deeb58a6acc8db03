import {
  durationMs,
  repeated,
  anyText,
  toggle,
  value,
  wholeNumber,
} from '../../shared/flags/flag.js';
import { checkNamespace } from '../../shared/text/names.js';

/** kubectl's own, with the meaning that kubectl gives them. */
export const CONNECTION_FLAGS = {
  namespace: value('The namespace', (given) => given && checkNamespace(given), 'n'),
  kubeconfig: anyText('The kubeconfig file to use, in place of KUBECONFIG'),
  context: anyText('The kubeconfig context to use'),
  cluster: anyText('The kubeconfig cluster to use'),
  user: anyText('The kubeconfig user to use'),
  server: anyText('The address of the API server', 's'),
  token: anyText('A bearer token'),
  as: anyText('A user to impersonate'),
  'as-group': repeated('A group to impersonate; may be repeated', (groups) => groups),
  'as-uid': anyText('A UID to impersonate'),
  'certificate-authority': anyText("A file with the certificate of the server's authority"),
  'client-certificate': anyText('A client certificate file'),
  'client-key': anyText('A client key file'),
  'tls-server-name': anyText("The name to expect in the server's certificate"),
  'insecure-skip-tls-verify': toggle("Don't check the server's certificate"),
};

export const GLOBAL_FLAGS = {
  ...CONNECTION_FLAGS,
  'request-timeout': durationMs('How long to wait for one request; 0 is no limit (default 30s)'),
  v: { ...value('Above 0, log each request, and show stack traces', wholeNumber, 'v'), bare: '6' },
  help: toggle('Show help', 'h'),
};
