// What holds for every command.

import type { Process } from '../process.js';
import type { World } from '../world.js';
import type { Change, Checker } from './checker.js';

const READERS = ['describe', 'reaper status'];

export class ConductChecker implements Checker {
  constructor(private readonly world: World) {}

  onChange({ key, origin }: Change) {
    const sender = origin?.sender;
    if (sender && (sender.flags['dry-run'] || READERS.includes(sender.verb)))
      this.world.fail('a look changes nothing', sender.subject, `${sender.name} wrote ${key}`);
  }

  onSay({ name, subject }: Process, text: string) {
    if (/\b(NaN|undefined|Infinity)|\[object /.test(text))
      this.world.fail('messages make sense', subject, `${name} said: ${text}`);
  }
}
