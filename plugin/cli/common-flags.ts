// Flags that several commands share.

import {
  choice,
  durationMs,
  oneOf,
  repeated,
  toggle,
  value,
  type Flag,
} from '../../shared/flags/flag.js';
import { GC_LABEL, POD_BACKED_LABEL } from '../../shared/lease/labels.js';
import {
  checkAnnotations,
  checkLabels,
  checkSelector,
  checkText,
  parseAnnotations,
  parseLabels,
} from '../../shared/text/names.js';
import { parseReference } from './target.js';

const dryRun: Flag<boolean> = {
  describe: 'Have the API server check the change, but store nothing',
  bare: 'server',
  parse: (texts) => {
    const mode = oneOf(['server', 'client', 'none', 'true', 'false'], texts.at(-1) ?? 'none');
    return mode !== 'none' && mode !== 'false';
  },
};

export const WRITE_FLAGS = {
  'dry-run': dryRun,
  output: choice('Print the Lease', ['json', 'yaml', 'name'], 'o'),
};

export const selector = value('A label selector, such as app=agent', checkSelector, 'l');
export const allNamespaces = toggle('In every namespace', 'A');
export const force = toggle("Change even another program's Lease in a system namespace");
export const maxSkew = durationMs('How far apart the clocks of API servers may be (default 2s)');
export const holder = value('Who holds it', (given) => checkText('holder', given));
export const reason = value('Why, for others to read', (given) => checkText('reason', given));
export const key = value('One lock for each text, such as a branch name', (given) =>
  checkText('key', given),
);
export const label = repeated('A key=value label for the Lease; may be repeated', (texts) =>
  checkLabels(parseLabels(texts), [GC_LABEL, POD_BACKED_LABEL]),
);

export const annotation = repeated(
  'A key=value annotation for the Lease; may be repeated',
  (texts) => checkAnnotations(parseAnnotations(texts)),
);

export const HOLDER_FLAGS = {
  holder: { ...holder, describe: 'Who holds it (default: $KUBECTL_LEASE_HOLDER, or user@host)' },
  'holder-from': value('Hold it as the object KIND/NAME: kind.namespace.name', parseReference),
};
