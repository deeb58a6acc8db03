// The names of the options. A misspelt one, such as `ttl`, would otherwise be passed over in silence.

import { InputError, quote } from '../text/input-error.js';
import type { LeaseOptions } from './types.js';

/** Has every option of `Options`, and no other. */
export type OptionNames<Options> = Readonly<Record<keyof Options, true>>;

export const LEASE_OPTIONS: OptionNames<LeaseOptions> = {
  name: true,
  namespace: true,
  context: true,
  kubeConfig: true,
  signal: true,
  onError: true,
};

const warned = new Set<string>();

function complaintsAbout(caller: string, options: object, known: object): string[] {
  const takes = Object.keys(known).join(', ');
  return Object.entries(options)
    .filter(([name, value]) => value !== undefined && !Object.hasOwn(known, name))
    .map(([name]) => `${caller} has no option ${quote(name)}: it takes ${takes}`);
}

export function refuseUnknownOptions(caller: string, options: object, known: object): void {
  const [complaint] = complaintsAbout(caller, options, known);
  if (complaint) throw new InputError(complaint);
}

/** For the functions of version 0.1.0, whose callers must keep working. It warns once of each. */
export function warnOfUnknownOptions(caller: string, options: object, known: object): void {
  for (const complaint of complaintsAbout(caller, options, known)) {
    if (!warned.has(complaint))
      process.emitWarning(complaint, { code: 'KUBECTL_LEASE_UNKNOWN_OPTION' });
    warned.add(complaint);
  }
}
