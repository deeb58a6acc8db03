import { expect } from 'chai';
import { processesFromPs, runningProcesses } from '../../../plugin/process/process-table.js';
import { start, until } from '../../support/index.js';

describe('the table of processes', () => {
  for (const read of [runningProcesses, processesFromPs]) {
    it(`${read.name} gives a process its parent and group, whatever its name, and omits zombies`, async () => {
      const script =
        '$| = 1; $0 = "a) Z 1 (b"; $zombie = fork or exit; print "zombie $zombie\\n"; sleep 60';
      const child = start('perl', ['-e', script]);
      const zombie = Number((await child.waitFor(/zombie (\d+)\n/))[1]);
      await until(() => read().every(({ pid }) => pid !== zombie));
      expect(read().find(({ pid }) => pid === child.pid)).to.include({
        parent: process.pid,
        group: child.pid,
      });
    });
  }
});
