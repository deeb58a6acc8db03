// The entry point of the single executable. It runs the plugin, or its watchdog, from a code cache
// in which every function is already compiled: pkg's own cache holds only the top level.

import { isBuiltin } from 'node:module';
import { getAsset, getRawAsset } from 'node:sea';
import { Script } from 'node:vm';
import { WATCHDOG_ARGUMENT } from './process/protocol.js';

type Load = (name: string) => unknown;
type Loaders = Readonly<Record<string, () => unknown>>;

/** If V8 refuses a cache, as it does under other flags, it compiles the source instead. */
function evaluate(asset: string, cachedData?: Uint8Array): Loaders {
  const script = new Script(getAsset(asset, 'utf8'), { filename: `${asset}.cjs`, cachedData });
  const module = { exports: {} };
  (script.runInThisContext() as (load: Load, module: object) => void)(load, module);
  return module.exports;
}

let rare: Loaders | undefined;
const loadBuiltin: Load = require;

function load(name: string): unknown {
  if (isBuiltin(name)) return loadBuiltin(name);
  const loader = (rare ??= evaluate('rare'))[name];
  if (!loader) throw new Error(`the executable lacks the package ${name}`);
  return loader();
}

const program = process.argv[2] === WATCHDOG_ARGUMENT ? 'watchdog' : 'plugin';
evaluate(program, new Uint8Array(getRawAsset(`${program}.cache`) as ArrayBuffer));
