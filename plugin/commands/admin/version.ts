import { PRODUCT, VERSION } from '../../../shared/product.js';
import { defineCommand } from '../../cli/command.js';
import { EXIT } from '../../cli/exit.js';

export const version = defineCommand({
  name: 'version',
  usage: '',
  summary: "Print the plugin's version",
  details: 'It needs no cluster. "kubectl lease doctor" shows the version of the server.',
  examples: [['Print the version', 'kubectl lease version']],
  flags: {},
  arity: [0, 0],
  run({ streams }) {
    streams.line(`${PRODUCT} ${VERSION}`);
    return EXIT.ok;
  },
});
