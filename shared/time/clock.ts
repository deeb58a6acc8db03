import { elapsedMs, setAlarm } from './elapsed.js';

/** The source of time, timers and randomness for every loop, so that tests can run on virtual time. */
export abstract class Clock {
  /** Never goes back, runs on while the machine sleeps, and reads the same in all its processes. */
  abstract monotonicMs(): number;
  abstract wallMs(): number;
  /** Calls `action` after `delayMs`, however long that is. Returns a function that cancels it. */
  abstract after(delayMs: number, action: () => void): () => void;
  /** From 0 up to 1. */
  abstract random(): number;

  /** Resolves after `delayMs`, or as soon as `signal` aborts. It never rejects. */
  sleep(delayMs: number, signal?: AbortSignal): Promise<void> {
    if (signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const finish = (): void => {
        cancel();
        signal?.removeEventListener('abort', finish);
        resolve();
      };
      const cancel = this.after(delayMs, finish);
      signal?.addEventListener('abort', finish);
    });
  }

  /** Doubles with each failure up to `maxMs`, with jitter so that clients don't retry in step. */
  backoffMs(failures: number, firstMs: number, maxMs: number): number {
    return Math.min(firstMs * 2 ** Math.min(failures, 30), maxMs) * (0.5 + this.random() / 2);
  }

  /** For unique names, and not for secrets. */
  randomHex(digits: number): string {
    return Array.from({ length: digits }, () => Math.floor(this.random() * 16).toString(16)).join(
      '',
    );
  }
}

class SystemClock extends Clock {
  random = Math.random;

  constructor(private readonly keepsProcessAlive: boolean) {
    super();
  }

  monotonicMs(): number {
    return elapsedMs();
  }

  /** The microseconds tell apart two writes that were made in the same millisecond. */
  wallMs(): number {
    return Date.now() + Number(process.hrtime.bigint() % 1_000_000n) / 1e6;
  }

  after(delayMs: number, action: () => void): () => void {
    return setAlarm(delayMs, action, this.keepsProcessAlive);
  }
}

export const systemClock: Clock = new SystemClock(true);
/** The same time, with timers that let the process end. */
export const backgroundClock: Clock = new SystemClock(false);
