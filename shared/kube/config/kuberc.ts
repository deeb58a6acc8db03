// The one part of a kuberc file that applies to us: which exec plugins may run.

import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, isAbsolute, join, normalize } from 'node:path';
import * as v from 'valibot';
import { codeOf, messageOf } from '../../text/error-text.js';
import { quote } from '../../text/input-error.js';
import { readAtMost } from './config-files.js';
import type { Environment } from './connection.js';
import { ConfigError } from './errors.js';
import { checked, mapping, text } from './schema.js';
import { decode, MAX_FILE_BYTES, parseYaml } from './yaml.js';

const KIND = v.object({
  apiVersion: v.pipe(v.string(), v.regex(/^kubectl\.config\.k8s\.io\/(?!v1alpha1$)/)),
  kind: v.literal('Preference'),
});
const POLICY = mapping({
  credentialPluginPolicy: text,
  // kubectl 1.35 says `name`, and later ones `command`.
  credentialPluginAllowlist: v.nullish(v.array(mapping({ name: text, command: text }), 'a list')),
});
type Policy = Partial<v.InferOutput<typeof POLICY>>;

/** As in kubectl, a file that KUBERC names must be readable, and the default one need not be. */
function readPolicy(path: string, isNamed: boolean, warn?: (line: string) => void): Policy {
  try {
    const where = 'it is not YAML';
    const documents = parseYaml(decode(readAtMost(path, MAX_FILE_BYTES), where), where);
    const preference = documents.find((document) => v.is(KIND, document));
    return checked(POLICY, preference, 'it is malformed');
  } catch (cause) {
    const message = `cannot use the kuberc file ${JSON.stringify(path)}: ${messageOf(cause)}`;
    if (isNamed) throw new ConfigError(message, { cause });
    if (codeOf(cause) !== 'ENOENT') warn?.(`Warning: ${message}\n`);
    return {};
  }
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Like Go, follow no link, and take nothing from a relative folder on PATH. */
function lookPath(command: string, env: Environment): string {
  if (command.includes('/')) return command;
  const folders = (env.PATH ?? '').split(delimiter).filter((folder) => isAbsolute(folder));
  return folders.map((folder) => join(folder, command)).find(isProgram) ?? '';
}

/**
 * Throws unless kubectl would run this exec plugin. Under an allowlist it returns the path that was
 * checked, because the kubeconfig can give the plugin a PATH of its own.
 */
export function allowedCommand(
  command: string,
  env: Environment,
  warn?: (line: string) => void,
): string {
  if (env.KUBERC === 'off' || env.KUBECTL_KUBERC?.toLowerCase() === 'false') return command;
  const file = env.KUBERC || join(env.HOME ?? env.USERPROFILE ?? '', '.kube', 'kuberc');
  const { credentialPluginPolicy: policy = 'AllowAll', credentialPluginAllowlist: entries } =
    readPolicy(file, Boolean(env.KUBERC), warn);
  const refusal = (why: string): ConfigError =>
    new ConfigError(
      `the exec plugin ${quote(command)} is not allowed: in ${JSON.stringify(file)}, ${why}`,
    );
  if (policy !== 'Allowlist') {
    if (policy !== 'AllowAll') throw refusal(`credentialPluginPolicy is ${quote(policy)}`);
    if (entries) throw refusal('credentialPluginAllowlist needs the policy Allowlist');
    return command;
  }
  const allowed = (entries ?? []).map((entry) => entry.command ?? entry.name ?? '');
  if (allowed.some((entry) => entry !== normalize(entry)))
    throw refusal('an entry of credentialPluginAllowlist is empty, or is not a normalised path');
  const path = lookPath(command, env);
  if (!path) throw new ConfigError(`the exec plugin ${quote(command)} was not found`);
  if (allowed.some((entry) => lookPath(entry, env) === path)) return path;
  throw refusal('credentialPluginAllowlist does not list it');
}
