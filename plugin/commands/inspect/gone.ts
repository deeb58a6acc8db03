// `describe` of something that is not there: the Events that tell of its deletion.

import { Discovery, kindOf } from '../../../shared/kube/discovery.js';
import type { ApiError } from '../../../shared/kube/errors.js';
import type { Event } from '../../../shared/kube/kinds.js';
import type { KubeObject } from '../../../shared/kube/objects.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import { EVENT_REASONS } from '../../../shared/lease/labels.js';
import { PRODUCT } from '../../../shared/product.js';
import type { Client } from '../../../shared/store/client.js';
import { wasArmed } from '../../../shared/subjects/namespace/rules/mark.js';
import { leaseNameFor } from '../../../shared/subjects/owner/lease.js';
import { openCluster } from '../../cli/cluster.js';
import type { Invocation } from '../../cli/command.js';
import { namesAnObject, parseNamespace, parseReference, parseTarget } from '../../cli/target.js';
import { readBindings, type Bindings } from '../../reaping/armed-namespace.js';
import { describeStuck, holdupsOf, remedyFor } from '../../reaping/holdups.js';
import { eventsInOrder, section, timeOfEvent } from './description.js';
import { ageText } from './lease-table.js';

const DELETIONS: readonly string[] = [
  EVENT_REASONS.reaped,
  EVENT_REASONS.collected,
  EVENT_REASONS.deleted,
];
/** An owner records only so many names, and the Event of its deletion counts the rest. */
const UNNAMED = /\bat least \d+ (more|object)/;

interface Sought {
  readonly title: string;
  /** The objects whose own deletion is its deletion, each as `Kind/name`. */
  readonly objects: readonly string[];
}

async function soughtIn(
  client: Client,
  text: string,
  key: string | undefined,
): Promise<Sought | undefined> {
  if (key !== undefined || !namesAnObject(text)) {
    const { name, forPod } = parseTarget(text, key);
    // A pod's Lease goes with the pod.
    const objects = forPod ? [`Pod/${name}`] : [`Lease/${name}`, `Pod/${name}`];
    return { title: `${forPod ? 'pod' : 'lease'}/${name}`, objects };
  }
  const { kind, name } = parseReference(text);
  const type = await new Discovery(client).lookUp(kind);
  if (!type) return undefined;
  const objects = [`${type.kind}/${name}`, `Lease/${leaseNameFor(type, name)}`];
  return { title: `${kindOf(type)}/${name}`, objects };
}

function objectIn({ involvedObject }: Event): string {
  return `${involvedObject?.kind}/${involvedObject?.name}`;
}

function tellsOf(event: Event, { title, objects }: Sought): boolean {
  return (
    objects.includes(objectIn(event)) || (event.message ?? '').split(/[\s,;()]+/).includes(title)
  );
}

/** Undefined if the caller may list them in none of these namespaces. */
async function readDeletions(
  client: Client,
  namespaces: readonly string[],
): Promise<Event[] | undefined> {
  const fieldSelector = `source=${PRODUCT}`;
  const lists = await Promise.all(
    namespaces.map((name) => client.events(name).list({ fieldSelector }).catch(unlessForbidden)),
  );
  if (!lists.some(Boolean)) return undefined;
  const events = lists.flatMap((list) => list?.items ?? []);
  return eventsInOrder(events.filter(({ reason = '' }) => DELETIONS.includes(reason)));
}

/** What has become of the Namespace. `hidden`: the caller may read neither it nor the Lease. */
type Place = 'present' | 'terminating' | 'gone' | 'hidden';

function placeOf(found: KubeObject | 'gone' | undefined, notFound: ApiError): Place {
  if (found === 'gone') return found;
  if (!found) return notFound.status === 403 ? 'hidden' : 'present';
  return found.metadata.deletionTimestamp ? 'terminating' : 'present';
}

/** Why a Namespace whose Lease could not be read does not go. */
function whyStuck(
  found: KubeObject | 'gone' | undefined,
  notFound: ApiError,
  bindings: Bindings,
): string | undefined {
  if (typeof found !== 'object') return undefined;
  const subject = {
    kind: 'namespace',
    object: found,
    lease: undefined,
    isServers: false,
    isBound: bindings.has(found.metadata.name),
    right: 'unknown',
  } as const;
  // A Lease that is forbidden may still be there.
  const isGuess = notFound.status === 403 && holdupsOf(subject)[0]?.cause === 'no-lease';
  return isGuess ? undefined : describeStuck(subject);
}

/** How to say that it is not there: in the error, and above the Events. */
function wordsFor(
  place: Place,
  whole: string | undefined,
  stuck: string | undefined,
  notFound: ApiError,
): { absence: string; state: string } {
  if (place === 'hidden') {
    const state = 'not yours to read, but one of that name was deleted';
    return { absence: notFound.message, state };
  }
  if (!whole) return { absence: notFound.message, state: 'gone' };
  if (stuck) return { absence: stuck, state: 'terminating' };
  return { absence: `namespace ${whole} does not exist`, state: 'gone' };
}

function errorForPresent(
  name: string,
  found: KubeObject | 'gone' | undefined,
  stuck: string | undefined,
  notFound: ApiError,
): Error {
  const cause = typeof found === 'object' && wasArmed(found.metadata) ? 'no-lease' : 'no-mark';
  if (stuck) return new Error(`${stuck}; ${remedyFor(name, { cause })}`);
  if (notFound.status === 403) return notFound;
  return new Error(`namespace ${name} has no Lease, so the reaper leaves it alone`);
}

/** Prints the Events, and returns the error to end with. With -o, stdout stays empty. */
export async function explainAbsence(
  invocation: Invocation<{ readonly key: string | undefined; readonly output: string | undefined }>,
  notFound: ApiError,
): Promise<Error> {
  const { args, flags, streams } = invocation;
  const cluster = openCluster(invocation);
  const { client } = cluster;
  const whole = flags.key === undefined ? parseNamespace(args[0]) : undefined;
  const namespace = whole ?? cluster.namespace;
  const [sought, found, bindings] = await Promise.all([
    whole
      ? { title: `namespace/${whole}`, objects: [] }
      : soughtIn(client, args[0] ?? '', flags.key),
    client
      .wholeNamespaces()
      .find(namespace)
      .then((object) => object ?? ('gone' as const), unlessForbidden),
    whole ? readBindings(client, whole) : new Map(),
  ]);
  if (!sought) return notFound;
  const place = placeOf(found, notFound);
  const isPlaceGone = place !== 'present';
  const stuck = whyStuck(found, notFound, bindings);
  if (whole && !isPlaceGone) return errorForPresent(whole, found, stuck, notFound);
  const { absence, state } = wordsFor(place, whole, stuck, notFound);
  const fail = (more: string): Error => new Error(absence + more, { cause: notFound });
  // The Events in a Namespace go with it. Those about it are kept in `default`, or its team's namespace.
  const outside =
    whole && whole !== cluster.namespace ? ['default', cluster.namespace] : ['default'];
  const where = isPlaceGone ? [...new Set(outside)] : [namespace];
  const deletions = await readDeletions(client, where);
  if (!deletions)
    return fail(`, and you may not list the Events in namespace ${where.join(' or ')}`);
  const named = deletions.filter((event) =>
    isPlaceGone ? objectIn(event) === `Namespace/${namespace}` : tellsOf(event, sought),
  );
  const mayName = ({ message = '' }: Event): boolean =>
    UNNAMED.test(message) && !sought.title.startsWith('lease/');
  const events = named.length > 0 || isPlaceGone ? named : deletions.filter(mayName);
  const last = events.at(-1);
  if (!last) return fail(', and no Event records its deletion (Events last about an hour)');
  const age = (event: Event): string => ageText(timeOfEvent(event), client.now());
  if (flags.output)
    return fail(`; an Event of ${objectIn(last)} said ${age(last)} ago: ${last.message}`);
  const doubt =
    named.length > 0 ? '' : ', and may have been among the objects that these Events do not name';
  streams.line(`${sought.title} is ${state}${doubt}`);
  const rows = events.map((event) => [
    event.reason ?? '',
    age(event),
    objectIn(event),
    event.message ?? '',
  ]);
  streams.write(`\n${section('Events', ['REASON', 'AGE', 'OBJECT', 'MESSAGE'], rows)}`);
  return fail('');
}
