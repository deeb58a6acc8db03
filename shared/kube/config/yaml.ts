// Reads YAML or JSON as people save it, within limits: kubeconfigs and manifests.

import * as yaml from 'js-yaml';
import { MIB } from './config-files.js';
import { ConfigError } from './errors.js';

/** Room for a thousand clusters, each with its certificates. */
export const MAX_FILE_BYTES = 8 * MIB;
const MAX_VALUES = 500_000;
/** The parser's own limit, which does not see through aliases. */
const MAX_DEPTH = 100;

/** Windows PowerShell redirects output as UTF-16, which kubectl reads. */
export function decode(bytes: Buffer): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return bytes.toString('utf16le');
  if (bytes[0] === 0xfe && bytes[1] === 0xff && bytes.length % 2 === 0) {
    return bytes.swap16().toString('utf16le');
  }
  return bytes.toString();
}

/** No timestamps, so that a name such as 2026-01-01 stays text; `<<` merges work. */
export function kubectlSchema(base = yaml.CORE_SCHEMA): yaml.Schema {
  // Python writes bytes as !!binary, and adds tags of its own, which kubectl ignores.
  const binary = new yaml.Type('tag:yaml.org,2002:binary', {
    kind: 'scalar',
    construct: (data: string | null) => Buffer.from(data ?? '', 'base64').toString(),
  });
  const kinds = ['scalar', 'sequence', 'mapping'] as const;
  const ignored = kinds.map((kind) => new yaml.Type('', { kind, multi: true }));
  return base.extend({ implicit: [yaml.types.merge], explicit: [binary, ...ignored] });
}

/** Adds up the values that it is given, as if aliases were written out, and throws past a limit. */
function sizeCheck(where: string): (value: unknown) => void {
  let values = 0;
  let characters = 0;
  return function add(value: unknown, depth = 0): void {
    if (typeof value === 'string') characters += value.length;
    if (++values > MAX_VALUES || characters > MAX_FILE_BYTES || depth > MAX_DEPTH) {
      const limits = `${MAX_FILE_BYTES / MIB} MiB, ${MAX_VALUES} values or ${MAX_DEPTH} levels`;
      throw new ConfigError(
        `${where}: with its aliases expanded, it is over the limit of ${limits}`,
      );
    }
    if (typeof value !== 'object' || value === null) return;
    if (!Array.isArray(value)) characters += Object.keys(value).join('').length;
    for (const child of Object.values(value)) add(child, depth + 1);
  };
}

/** Returns every document. */
export function parseYaml(text: string, where: string, schema = kubectlSchema()): unknown[] {
  const checkAlias = sizeCheck(where);
  // The parser itself writes out the aliases in a key. An alias is a node that has no kind.
  const listener: yaml.LoadOptions['listener'] = (event, { kind, result }) => {
    if (event === 'close' && !kind) checkAlias(result);
  };
  try {
    const documents = yaml.loadAll(text, null, { schema, json: true, listener });
    const check = sizeCheck(where);
    for (const document of documents) check(document);
    return documents;
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    // The parser's own message quotes the lines around the fault, and they may hold a token.
    const reason = error.reason.replace(/\s*["!].*/s, '');
    throw new ConfigError(`${where}: line ${error.mark.line + 1}: ${reason}`);
  }
}
