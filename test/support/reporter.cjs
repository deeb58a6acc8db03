// Mocha's spec reporter, with a last line that a script can read.

const { stdout } = require('node:process');
const { reporters } = require('mocha');

module.exports = class extends reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    runner.once('end', () => {
      stdout.write(`${this.stats.passes} passed, ${this.stats.failures} failed\n`);
    });
  }
};
