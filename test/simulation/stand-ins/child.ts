// In place of CMD and its watchdog, which here never fails: it keeps the deadline that it was last
// given, and stops CMD when the plugin dies or says so.

import { Process } from '../process.js';

export const DEFAULT_GRACE_MS = 10_000;

export class Child {
  readonly #plugin = Process.current;
  #deadline: { stopAtMs: number; killAtMs: number } | undefined;
  #rearm = () => undefined;

  async run({ env, graceMs, deadline, interruption, lost }) {
    const plugin = this.#plugin;
    const { world, work } = plugin;
    const { clock } = world;
    await plugin.sleep(world.between(1, 20));
    if (interruption.signal.aborted) return { exitCode: interruption.exitCode, overdue: false };
    lost.throwIfAborted();
    this.#deadline ??= deadline;
    const msUntil = (key: string) =>
      ((this.#deadline?.[key] ?? Infinity) - plugin.monotonicMs()) / plugin.rate;
    if (msUntil('stopAtMs') <= 0) return { exitCode: 0, overdue: true };
    return new Promise((resolve) => {
      plugin.startWork(env);
      work.onStart?.(env);
      let isStopping = false;
      let cancelStop = () => undefined;
      const end = (exitCode: number, isDone = false) => {
        if (!plugin.isWorking) return;
        const overdue = msUntil('stopAtMs') <= 0;
        plugin.endWork(exitCode, isDone);
        plugin.after(1, () => {
          plugin.wasToldToStop = interruption.signal.aborted;
          resolve({ exitCode, overdue });
        });
      };
      const terminate = () => void clock.after(work.cleanUpMs, () => end(work.stopCode ?? 143));
      const stop = () => {
        if (isStopping) return;
        isStopping = true;
        world.tell('onStopping', plugin);
        terminate();
        clock.after(Math.min(graceMs, msUntil('killAtMs')), () => end(137));
      };
      this.#rearm = () => {
        if (isStopping) return;
        cancelStop();
        cancelStop = clock.after(msUntil('stopAtMs'), stop);
      };
      this.#rearm();
      clock.after(work.durationMs, () => end(work.exitCode ?? 0, true));
      lost.addEventListener('abort', () => ((plugin.hasLost = true), stop()));
      plugin.crashed.signal.addEventListener('abort', stop);
      interruption.signal.addEventListener('abort', terminate);
    });
  }

  extend(deadline) {
    this.#deadline = deadline;
    this.#rearm();
  }
}
