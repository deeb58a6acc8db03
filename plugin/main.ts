// One executable holds the plugin and its watchdog. Each loads only its own half.

import { inheritedDescriptors } from './child/descriptors.js';
import { WATCHDOG_ARGUMENT } from './child/protocol.js';

const args = process.argv.slice(2);
if (args[0] === WATCHDOG_ARGUMENT) {
  void import('./child/watchdog.js').then(({ runWatchdog }) => runWatchdog());
} else {
  const inherited = inheritedDescriptors();
  void import('./cli.js').then(async ({ main }) =>
    process.exit(await main(args, process.env, inherited)),
  );
}
