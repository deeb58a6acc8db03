// When a command has said how long something will stay, it stays that long, unless a later command of
// someone entitled to it says otherwise. It goes by the words alone, and knows nothing of claims.

import { seconds } from '../faults.js';
import { deletes, holderOf, ttlMsOf } from '../objects.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';
import { atLeast, type Change, type Checker } from './checker.js';
import type { History } from './history.js';
import { pausesOf } from './targets.js';

const PROMISE = 'what a command has said holds';
const SAID = /^(?:(pod|namespace)\/([^\s,]+))?.* will be deleted in (\d+)s unless renewed\.$/;
/** It is said in whole seconds, rounded up. */
const ROUNDING_MS = 1000;

interface Said {
  speaker: Process;
  words: string;
  /** Of what would be deleted. Adopted objects go with their Lease. */
  key: string;
  leaseKey: string;
  /** When the speaker last wrote the Lease. */
  atMs: number;
  untilMs: number;
}

export class PromisedChecker implements Checker {
  #said: Said[] = [];
  /** By process: its first write of a Lease, and its last. */
  readonly #firstMs = new WeakMap<Process, number>();
  readonly #last = new WeakMap<Process, { leaseKey: string; atMs: number }>();

  constructor(
    private readonly world: World,
    private readonly history: History,
  ) {}

  onSay(speaker: Process, words: string) {
    if (words.includes('may delete that sooner'))
      this.#said = this.#said.filter((said) => said.speaker !== speaker);
    const [, kind, name, time] = SAID.exec(words.trim()) ?? [];
    const write = this.#last.get(speaker);
    // With --rm, the same command says otherwise.
    if (!time || !write || speaker.flags.rm || words.includes(' goes with ')) return;
    const isItself = kind && speaker.verb !== 'adopt';
    const place = kind === 'pod' ? speaker.namespace : '';
    const key = isItself || kind === 'namespace' ? `${kind}s/${place}/${name}` : write.leaseKey;
    const untilMs = write.atMs + atLeast(Number(time) * 1000) - ROUNDING_MS;
    this.world.count('times promised');
    this.#said.push({ speaker, words, key, untilMs, ...write });
  }

  onChange(change: Change) {
    const { world } = this;
    const { key, plural, before, after, origin } = change;
    const sender = origin?.sender;
    if (plural === 'leases' && after && sender) {
      this.#last.set(sender, { leaseKey: key, atMs: world.nowMs });
      if (!sender.renews) this.#firstMs.set(sender, world.nowMs);
    }
    if (!deletes(change)) return;
    // What was said before this object was made is about an earlier one of its name.
    const versions = this.history.before(key);
    const made = versions.find(({ object }) => object?.metadata.uid === before.metadata.uid)!;
    const standing = this.#said.filter((said) => world.nowMs < said.untilMs);
    const broken = standing.filter((said) => said.key === key && said.atMs >= made.atMs);
    this.#said = standing.filter((said) => said.key !== key);
    const said = sender && broken.find((one) => !this.#isOverruled(one, sender));
    if (!said) return;
    const told = `${said.speaker.name} wrote at ${seconds(said.atMs)}, and said: ${said.words}`;
    world.fail(PROMISE, before.metadata.name, `${sender.name} deleted ${key}, but ${told}`);
  }

  #isOverruled({ leaseKey, atMs }: Said, deleter: Process) {
    if (deleter.verb === 'delete' && deleter.flags.force) return true;
    if (deleter.flags.rm) return (this.#firstMs.get(deleter) ?? -Infinity) > atMs;
    const versions = this.history.since(leaseKey, atMs + 0.001);
    const written = versions[0].object;
    // Ending a pause takes back only the time that the pause added to the ttl.
    const hasHadTtl = written && this.world.nowMs >= atMs + atLeast(ttlMsOf(written));
    if (deleter.isServer && hasHadTtl && this.#wasResumed(written.metadata.namespace, atMs))
      return true;
    // Somebody has cut its time: by force, by hand, or with a policy.
    return versions.some(({ object, writer }, index) => {
      const earlier = versions[index - 1]?.object;
      const isCut = earlier && (!object || ttlMsOf(object) < ttlMsOf(earlier));
      return isCut && (!writer || writer.flags.force || this.world.faults.hasPolicy);
    });
  }

  #wasResumed(namespace: string, atMs: number) {
    const keys = pausesOf(namespace).map(([place, name]) => `leases/${place}/${name}`);
    return keys.some((key) =>
      this.history.since(key, atMs).some(({ object, writer }, index, versions) => {
        const earlier = versions[index - 1]?.object;
        const isEnded =
          !object || !holderOf(object) || ttlMsOf(object) < ttlMsOf(earlier ?? object);
        return earlier && holderOf(earlier) && isEnded && !writer?.isServer;
      }),
    );
  }
}
