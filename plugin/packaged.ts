// The entry point of the single executable. It runs the bundle from a code cache in which every
// function is already compiled: pkg's own cache holds only the top level.

import { getAsset, getRawAsset } from 'node:sea';
import { Script } from 'node:vm';

const cachedData = new Uint8Array(getRawAsset('cache') as ArrayBuffer);
// If V8 refuses the cache, as it does under other flags, it compiles the source instead.
const script = new Script(getAsset('source', 'utf8'), {
  filename: 'kubectl-lease.cjs',
  cachedData,
});
(script.runInThisContext() as (load: NodeJS.Require) => void)(require);
