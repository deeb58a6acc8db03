// Writes command lines from the plugin's own table of commands. Each run has its own taste: a few
// verbs, flags and values. With all of them at once, no two features would meet often enough.

import type { Command } from '../../../plugin/cli/command.js';
import { COMMANDS } from '../../../plugin/commands/index.js';
import type { World } from '../world.js';
import { entryFor, VERBS, type Drawn } from './vocabulary.js';

interface Verb {
  command: Command;
  targets: string[];
}

export interface Line {
  verb: Verb;
  flags: (string | undefined)[];
  text: string;
}

export class Author {
  /** Each verb as often as its weight says. */
  readonly #verbs: Verb[] = [];
  /** Verbs that share a flag share the taste for it, so that they meet. */
  readonly #tastes = new Map<Drawn, { share: number; values: string[] }>();

  /** With a `kind`, such as 'namespace/', it aims mostly at objects of that kind. */
  constructor(
    private readonly world: World,
    kind?: string,
  ) {
    const breadth = world.pick([0.15, 0.4, 0.8]);
    // A name that is a pod's or an owner is refused by most verbs, so some runs name only Leases.
    const isPlain = world.chance(0.4);
    for (const command of COMMANDS) {
      const entry = VERBS[command.name];
      if (typeof entry !== 'object') continue;
      const aimed = entry.targets.filter((target) => kind && target.startsWith(kind));
      const others = entry.targets.filter((target) => !target.startsWith('namespace/'));
      const weight = kind && aimed.length === 0 ? entry.weight / 8 : entry.weight;
      if (!world.chance(weight > 2 || aimed.length > 0 ? 0.75 : breadth)) continue;
      const targets =
        aimed.length > 0 ? aimed : isPlain || kind ? others.slice(0, 1) : world.some(others);
      this.#verbs.push(
        ...Array(Math.ceil(weight * world.spread(2, 12))).fill({ command, targets }),
      );
    }
  }

  /**
   * With NAME, OTHER and CROWD still in it. Undefined if the run has no verbs. Scripts are much
   * alike, so given a `model` it keeps the verb and most of the flags.
   */
  line(model?: Line): Line | undefined {
    const { world } = this;
    const verb = model?.verb ?? world.pick(this.#verbs);
    if (!verb) return;
    const { command, targets } = verb;
    const flags = Object.keys(command.flags).map((flag, index) => {
      const drawn = this.#flag(command.name, flag);
      return model && world.chance(0.8) ? (model.flags[index] ?? drawn) : drawn;
    });
    const runs = command.runs === 'always' || (command.runs && world.chance(0.8));
    const words = [command.name, world.pick(targets), ...flags, runs && '-- work'];
    return { verb, flags, text: words.filter(Boolean).join(' ') };
  }

  /** Pipelines are edited: of the flags in use, each may become the rule, or the exception. */
  drift() {
    for (const [{ drifts }, taste] of this.#tastes)
      if (drifts && taste.share > 0) taste.share = this.world.pick([0.03, 0.5, 0.97]);
  }

  #flag(verb: string, flag: string) {
    const { world } = this;
    const entry = entryFor(verb, flag);
    if (typeof entry !== 'object') return;
    if (!this.#tastes.has(entry))
      this.#tastes.set(entry, {
        share: world.pick(entry.shares),
        values: world.some(entry.values),
      });
    const { share, values } = this.#tastes.get(entry)!;
    if (!world.chance(share)) return;
    const value = world.pick(values);
    return value ? `--${flag}=${value}` : `--${flag}`;
  }
}
