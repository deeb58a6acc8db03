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

export function refuseUnknownOptions(caller: string, options: object, known: object): void {
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined || Object.hasOwn(known, name)) continue;
    const takes = Object.keys(known).join(', ');
    throw new InputError(`${caller} has no option ${quote(name)}: it takes ${takes}`);
  }
}
