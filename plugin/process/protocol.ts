// What the plugin and its watchdog say to each other.

export const WATCHDOG_ARGUMENT = '__watchdog';
export const WATCHDOG_TITLE = 'lease-watchdog';
/** Has a watchdog kill its CMD at once, and then end. By default it ends any other process too. */
export const KILL_NOW_SIGNAL = 'SIGALRM';
/** Marks CMD's processes, so that those whose parent has ended can still be found. */
export const MARKER_VARIABLE = 'KUBECTL_LEASE_RUN_ID';

/** On the monotonic clock, which both processes share, so a late message moves nothing. */
export interface Deadline {
  readonly stopAtMs: number;
  readonly killAtMs: number;
}

export interface Launch {
  readonly argv: readonly string[];
  readonly env: Readonly<Record<string, string | undefined>>;
  /** The descriptors above stderr that CMD gets. The watchdog has them under the same numbers. */
  readonly inherited: readonly number[];
  readonly marker: string;
  readonly pluginPid: number;
  /** CMD shares our process group, so that it can use the terminal. */
  readonly terminal: boolean;
  /** From SIGTERM to SIGKILL. */
  readonly graceMs: number;
  readonly deadline: Deadline | undefined;
}

export type Order =
  | { readonly kind: 'start'; readonly launch: Launch }
  | { readonly kind: 'extend'; readonly deadline: Deadline }
  | { readonly kind: 'signal'; readonly signal: NodeJS.Signals }
  | { readonly kind: 'stop' };

export type ProcessEnd =
  /** CMD and all its processes are gone. `overdue`: the deadline came first. */
  | { readonly kind: 'ended'; readonly exitCode: number; readonly overdue: boolean }
  | { readonly kind: 'not-started'; readonly code: string };

export type Report =
  | { readonly kind: 'started'; readonly pid: number }
  /** CMD has ended, and these processes of its have not. */
  | { readonly kind: 'lingering'; readonly pids: readonly number[] }
  | ProcessEnd;
