// The product has no switch that turns its watchdog off, so this builds a copy without one.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundlePlugin } from '../../scripts/bundle.js';
import { tempDirectory } from '../support/index.js';

/** The watchdog's copy does nothing. The plugin's own copy still works, while the plugin does. */
const IDLE = 'export class Enforcer { setDeadline() {} stop() {} overdue = false }';

export async function buildWithoutWatchdog() {
  const { code } = await bundlePlugin({
    plugins: [
      {
        name: 'without-watchdog',
        setup(build) {
          build.onResolve({ filter: /\/enforcer\.js$/ }, ({ importer }) =>
            importer.endsWith('watchdog.ts') ? { path: 'enforcer', namespace: 'idle' } : undefined,
          );
          build.onLoad({ filter: /./, namespace: 'idle' }, () => ({ contents: IDLE }));
        },
      },
    ],
  });
  const path = join(tempDirectory(), 'kubectl-lease.cjs');
  writeFileSync(path, code);
  return path;
}
