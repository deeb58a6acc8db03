// Makes `npm install -g GIT_URL` work, as the last step of `prepare`.
//
// npm prepares its temporary clone with a nested `npm install`, which inherits `--global` and so
// links the clone into the global folder. The outer install then unpacks through that link, into
// a clone that it is about to delete. With a directory in place of the link, the files stay.

import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { basename, join } from 'node:path';

const { npm_config_global_prefix: prefix = '', npm_package_name: name = '' } = process.env;
const installed = join(prefix, 'lib/node_modules', name);
const here = realpathSync('.');

// A link to any other checkout is what `npm link` or `npm install -g .` was asked for.
const isTemporaryClone = basename(here).startsWith('git-clone');
const isLinkedHere =
  existsSync(installed) &&
  lstatSync(installed).isSymbolicLink() &&
  realpathSync(installed) === here;

if (isTemporaryClone && isLinkedHere) {
  unlinkSync(installed);
  mkdirSync(installed);
}
