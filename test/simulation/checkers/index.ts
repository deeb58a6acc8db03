import type { World } from '../world.js';
import { ApartChecker } from './apart.js';
import { ConductChecker } from './conduct.js';
import { DeletionChecker } from './deletions.js';
import { History } from './history.js';
import { KeepChecker } from './keeping.js';
import { LoadChecker } from './load.js';
import { LockChecker } from './locks.js';
import { NamespaceChecker } from './namespaces.js';
import { OnTimeChecker } from './on-time.js';
import { OnceChecker } from './once.js';
import { PromisedChecker } from './promised.js';
import { ReapChecker } from './reaping.js';
import { Renewers } from './renewers.js';
import { ThrottlingChecker } from './throttling.js';
import { TruthfulChecker } from './truthful.js';

/** Every checker sees every run, whatever its workload. The first two only keep records. */
export function checkersFor(world: World) {
  const history = new History(world);
  const renewers = new Renewers(world);
  return {
    history,
    renewers,
    locks: new LockChecker(world),
    once: new OnceChecker(world),
    keeping: new KeepChecker(world, history),
    deletions: new DeletionChecker(world, history, renewers),
    reaping: new ReapChecker(world, history, renewers),
    throttling: new ThrottlingChecker(world),
    load: new LoadChecker(world),
    namespaces: new NamespaceChecker(world),
    onTime: new OnTimeChecker(world, history),
    apart: new ApartChecker(world),
    truthful: new TruthfulChecker(world, history),
    promised: new PromisedChecker(world, history),
    conduct: new ConductChecker(world),
  };
}
