import { chmodSync, existsSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { anyText, toggle } from '../../../shared/flags/flag.js';
import type { Environment } from '../../../shared/kube/config/connection.js';
import { codeOf } from '../../../shared/kube/errors.js';
import { PRODUCT } from '../../../shared/product.js';
import { InputError } from '../../../shared/text/input-error.js';
import { defineCommand } from '../../cli/command.js';
import { EXIT } from '../../cli/exit.js';

export const COMPLETE_VERB = '__complete';
/** kubectl looks for this name on PATH. */
const HELPER = 'kubectl_complete-lease';
const SCRIPT = `#!/bin/sh\nexec ${PRODUCT} ${COMPLETE_VERB} "$@"\n`;

function folderOfPlugin(env: Environment): string {
  const folder = env.PATH?.split(delimiter).find(
    (entry) => entry && existsSync(join(entry, PRODUCT)),
  );
  if (folder) return folder;
  throw new Error(`${PRODUCT} is not on PATH: name a folder that is with --dir`);
}

export const completion = defineCommand({
  name: 'completion',
  usage: '',
  summary: 'Print or install the helper for tab completion',
  details: `kubectl's own completion, in any shell, calls ${HELPER} if that is on PATH. Commands, flags, and the names of Leases, pods, namespaces and contexts then complete.`,
  examples: [
    ['Install the helper beside the plugin', 'kubectl lease completion --install'],
    ['Install it elsewhere on PATH', 'kubectl lease completion --install --dir ~/bin'],
  ],
  flags: {
    install: toggle('Write the helper to a file, instead of printing it'),
    dir: anyText('The folder to install it in (default: where the plugin is)'),
  },
  arity: [0, 0],
  run({ flags, streams, env }) {
    if (flags.dir !== undefined && !flags.install) throw new InputError('--dir needs --install');
    if (!flags.install) {
      streams.write(SCRIPT);
      return EXIT.ok;
    }
    const path = join(flags.dir ?? folderOfPlugin(env), HELPER);
    try {
      writeFileSync(path, SCRIPT);
      chmodSync(path, 0o755);
    } catch (cause) {
      const advice = 'name a folder on PATH that you may write to with --dir';
      throw new Error(`cannot write ${path} (${codeOf(cause)}): ${advice}`, { cause });
    }
    streams.line(`${path} installed`);
    return EXIT.ok;
  },
});
