// One executable holds the plugin and its watchdog. Each loads only its own half.

import { inheritedDescriptors } from './process/descriptors.js';
import { WATCHDOG_ARGUMENT } from './process/protocol.js';

const args = process.argv.slice(2);
if (args[0] === WATCHDOG_ARGUMENT) {
  void import('./process/watchdog.js').then(({ runWatchdog }) => runWatchdog());
} else {
  const inherited = inheritedDescriptors();
  // Loading yargs or node:http2 opens process.stdout and process.stderr, so ours come first.
  void import('./output/streams.js').then(async ({ openStreams }) => {
    const streams = openStreams(process.env, inherited);
    const { main } = await import('./program.js');
    process.exit(await main(args, process.env, streams));
  });
}
