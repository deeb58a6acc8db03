const { availableParallelism } = require('node:os');
const process = require('node:process');

// Mocha adds `spec` to the files on its command line, so the default applies only without any.
const chosen = process.argv.slice(2).filter((word) => /(^|\/)test(\/|$)|\.test\.ts$/.test(word));
const needsPlane =
  chosen.length === 0 ||
  chosen.some((path) => !/(^|\/)test\/(unit|simulation|node|alerts)(\/|$)/.test(path));
const oneFile = chosen.length === 1 && /^[^*]*\.ts$/.test(chosen[0]);
// In parallel mode with one job, Mocha would require() the tests after all.
const oneJob = / (-j|--jobs)[ =]?1( |$)/.test(process.argv.join(' '));

module.exports = {
  spec:
    chosen.length > 0
      ? []
      : [
          // The longest files go first, so that no job is left to run alone at the end.
          'test/integration/@(released|server)/**/*.test.ts',
          'test/integration/!(released|server)/**/*.test.ts',
          // Its locks need prompt answers, so it runs beside the files that start no programs.
          'test/faults/*.test.ts',
          'test/simulation/*.test.ts',
          'test/unit/loops/*.test.ts',
          'test/unit/!(loops)/**/*.test.ts',
          'test/unit/*.test.ts',
        ],
  extension: ['test.ts'],
  recursive: true,
  // If Mocha may require() a test, tsx loads a second, CommonJS copy of the support modules.
  'node-option': ['import=tsx', 'no-experimental-require-module'],
  require: ['test/support/root-hooks.ts', ...(needsPlane ? ['test/support/global-setup.ts'] : [])],
  reporter: 'test/support/reporter.cjs',
  parallel: !oneFile && !oneJob,
  // A test spends about half of its time waiting, as for a ttl to pass.
  jobs: Math.min(Math.max(2 * availableParallelism(), 3), 6),
  timeout: 60_000,
  slow: 5000,
  exit: true,
};
