// Mocha's spec reporter, with the longest files, and a last line that a script can read.

const { relative } = require('node:path');
const { cwd, stdout } = require('node:process');
const { reporters } = require('mocha');

const LONGEST = 25;

module.exports = class extends reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    const msByFile = new Map();
    runner.on('test end', ({ file = '', duration = 0 }) => {
      msByFile.set(file, (msByFile.get(file) ?? 0) + duration);
    });
    runner.once('end', () => {
      const longest = [...msByFile].sort((a, b) => b[1] - a[1]).slice(0, LONGEST);
      if (longest.length > 1) {
        for (const [file, ms] of longest)
          stdout.write(`${`${Math.round(ms / 1000)}s`.padStart(6)} ${relative(cwd(), file)}\n`);
      }
      stdout.write(`${this.stats.passes} passed, ${this.stats.failures} failed\n`);
    });
  }
};
