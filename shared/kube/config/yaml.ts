// Reads YAML or JSON as people save it, within limits: kubeconfigs and manifests.

import * as yaml from 'js-yaml';
import { MIB } from './config-files.js';
import { ConfigError } from './errors.js';

/** Room for a thousand clusters, each with its certificates. */
export const MAX_FILE_BYTES = 8 * MIB;
export const MAX_VALUES = 500_000;
/** The parser's own limit, which does not see through aliases. */
const MAX_DEPTH = 100;
/** The API server takes no request of over 3 MiB, and a file of certificates may have this much. */
const MAX_VALUE_CHARACTERS = 4 * MIB;
/** The depth of each line, added up. The cost of printing grows with it. */
const MAX_INDENTS = 4 * MIB;
const BYTE_ORDER_MARKS: Readonly<Record<string, string>> = { fffe: 'UTF-16LE', feff: 'UTF-16BE' };

/** Windows PowerShell redirects output as UTF-16, which kubectl reads. A byte order mark stays. */
export function decode(bytes: Buffer, where: string): string {
  const encoding = BYTE_ORDER_MARKS[bytes.toString('hex', 0, 2)] ?? 'UTF-8';
  try {
    return new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch (cause) {
    throw new ConfigError(`${where}: it is not ${encoding}`, { cause });
  }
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

function lineCount(value: unknown): number {
  if (typeof value !== 'string') return 1;
  let lines = 1;
  for (let at = value.indexOf('\n'); at >= 0; at = value.indexOf('\n', at + 1)) lines++;
  return lines;
}

function overLimit(where: string, limit: string): ConfigError {
  return new ConfigError(`${where}: with its aliases expanded, it is over the limit of ${limit}`);
}

/** Adds up values as if aliases were written out, and throws past a limit. Files may share one. */
export class SizeLimit {
  #values = 0;
  #characters = 0;
  #indents = 0;

  add(value: unknown, where: string, depth = 0): void {
    const length = typeof value === 'string' ? value.length : 0;
    this.#characters += length;
    this.#indents += depth * lineCount(value);
    if (++this.#values > MAX_VALUES) throw overLimit(where, `${MAX_VALUES} values`);
    if (depth > MAX_DEPTH) throw overLimit(where, `${MAX_DEPTH} levels`);
    if (length > MAX_VALUE_CHARACTERS)
      throw overLimit(where, `${MAX_VALUE_CHARACTERS / MIB} MiB in one value`);
    if (this.#characters > MAX_FILE_BYTES) throw overLimit(where, `${MAX_FILE_BYTES / MIB} MiB`);
    if (this.#indents > MAX_INDENTS)
      throw overLimit(where, `${(2 * MAX_INDENTS) / MIB} MiB of indentation as YAML`);
    if (typeof value !== 'object' || value === null) return;
    if (!Array.isArray(value)) this.#characters += Object.keys(value).join('').length;
    for (const child of Object.values(value)) this.add(child, where, depth + 1);
  }
}

/** Refuses a text while it is being parsed, which for a huge one takes long. */
function parsingLimit(where: string): yaml.LoadOptions['listener'] {
  const aliases = new SizeLimit();
  let nodes = 0;
  return (event, { kind, result }) => {
    if (event !== 'close') return;
    // A key is a node too, and the parser may report a value twice.
    if (++nodes > 3 * MAX_VALUES) throw overLimit(where, `${MAX_VALUES} values`);
    // The parser itself writes out the aliases in a key. An alias is a node that has no kind.
    if (!kind) aliases.add(result, where);
  };
}

/** Returns every document. */
export function parseYaml(
  text: string,
  where: string,
  schema = kubectlSchema(),
  limit = new SizeLimit(),
): unknown[] {
  try {
    const listener = parsingLimit(where);
    const documents = yaml.loadAll(text, null, { schema, json: true, listener });
    for (const document of documents) limit.add(document, where);
    return documents;
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    if (error.reason.includes('maxDepth')) throw overLimit(where, `${MAX_DEPTH} levels`);
    // The parser's own message quotes the lines around the fault, and they may hold a token.
    const reason = error.reason.replace(/\s*["!].*/s, '');
    throw new ConfigError(`${where}: line ${error.mark.line + 1}: ${reason}`);
  }
}
