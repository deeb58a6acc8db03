// The flags of `list`. Those that `kubectl get` has mean the same here.

import { readFileSync } from 'node:fs';
import {
  oneOf,
  repeated,
  anyText,
  toggle,
  value,
  wholeNumber,
  withDefault,
  type Values,
} from '../../../shared/flags/flag.js';
import { messageOf } from '../../../shared/kube/errors.js';
import { STATES } from '../../../shared/lease/state.js';
import { InputError } from '../../../shared/text/input-error.js';
import type { Invocation } from '../../cli/command.js';
import { allNamespaces, key, selector } from '../../cli/common-flags.js';
import { parseColumns, parseColumnsFile, type Column } from '../../output/custom-columns.js';
import type { Format } from '../../output/objects.js';
import { fieldPath, type Template } from '../../output/templates.js';

const PLAIN_FORMATS = ['wide', 'json', 'yaml', 'name'] as const;
const LANGUAGES = ['jsonpath', 'jsonpath-as-json', 'go-template', 'custom-columns'];
const FILE_LANGUAGES = ['jsonpath-file', 'go-template-file', 'custom-columns-file'];
const FORMATS = [...PLAIN_FORMATS, ...LANGUAGES, ...FILE_LANGUAGES];
const OLD_NAMES = new Map([
  ['template', 'go-template'],
  ['templatefile', 'go-template-file'],
]);

/** Gives `FORMAT` or `LANGUAGE=TEMPLATE`. */
function checkOutput(given: string): string {
  const [name = ''] = given.split('=', 1);
  const format = oneOf(FORMATS, OLD_NAMES.get(name) ?? name);
  if (name !== given && PLAIN_FORMATS.some((plain) => plain === format))
    throw new InputError(`${format} takes no template`);
  return format + given.slice(name.length);
}

const commaSeparated = (texts: readonly string[]): string[] =>
  texts.flatMap((given) => given.split(','));

export const LIST_FLAGS = {
  'all-namespaces': allNamespaces,
  selector,
  state: {
    ...repeated(`Only those in this state, or these: ${STATES.join('|')}`, (texts) =>
      commaSeparated(texts).map((state) => oneOf(STATES, state)),
    ),
    choices: STATES,
  },
  key,
  output: {
    ...value(
      'wide, json, yaml, name, jsonpath=TEMPLATE, go-template=TEMPLATE or custom-columns=HEADER:PATH,... The last three also come as FORMAT-file=FILE',
      checkOutput,
      'o',
    ),
    choices: PLAIN_FORMATS,
  },
  watch: toggle('Then print each change, and each expiry', 'w'),
  'changes-only': toggle('Watch, but print only changes of holder or state'),
  'sort-by': value('Sort by a field, such as .spec.renewTime', fieldPath),
  'show-labels': toggle('Add a column with all the labels'),
  'label-columns': {
    ...repeated('Add a column for each of these labels', commaSeparated),
    short: 'L',
  },
  'no-headers': toggle('Leave out the header row'),
  'field-selector': anyText('A field selector, such as metadata.name!=deploy'),
  'ignore-not-found': toggle('Succeed in silence if there is no such Lease'),
  'watch-only': toggle('Watch, without listing first'),
  'output-watch-events': toggle('Mark each change ADDED, MODIFIED or DELETED'),
  'show-kind': toggle('Put the kind before each name'),
  'show-managed-fields': toggle('Keep managedFields in JSON and YAML'),
  'chunk-size': value('Leases in one request; 0 is all (default 500)', wholeNumber),
  template: anyText('The template for -o go-template or -o jsonpath'),
  'allow-missing-template-keys': withDefault('true', toggle('Let a template name a missing field')),
};

export type ListInvocation = Invocation<Values<typeof LIST_FLAGS>>;

export type Output =
  | { readonly kind: 'table' }
  | { readonly kind: 'objects'; readonly format: Format }
  | { readonly kind: 'template'; readonly template: Template }
  | { readonly kind: 'columns'; readonly columns: readonly Column[] };

export function isWatch({ flags }: ListInvocation): boolean {
  return flags.watch || flags['watch-only'] || flags['changes-only'];
}

function readTemplate(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw new InputError(`--output: cannot read the template: ${messageOf(error)}`);
  }
}

export function outputOf({ flags, streams }: ListInvocation): Output {
  const given = flags.output ?? (flags.template ? 'go-template' : 'wide');
  if (given === 'wide') return { kind: 'table' };
  if (flags['show-labels']) throw new InputError('--show-labels works only with the table');
  if (given === 'json' || given === 'yaml' || given === 'name')
    return { kind: 'objects', format: given };
  const [format = ''] = given.split('=', 1);
  const argument = flags.template || given.slice(format.length + 1);
  if (!argument) throw new InputError(`--output: ${format} needs a value: write ${format}=...`);
  const language = format.replace(/-file$/, '');
  const source = language === format ? argument : readTemplate(argument);
  if (language === 'custom-columns') {
    const parse = language === format ? parseColumns : parseColumnsFile;
    return { kind: 'columns', columns: parse(source) };
  }
  const allowMissingKeys = flags['allow-missing-template-keys'];
  const template = { language, text: source, allowMissingKeys, escape: streams.isTerminal };
  return { kind: 'template', template };
}
