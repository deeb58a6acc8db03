// One object of any kind. To arm it is to have a Lease of its own adopt it. To remove it is to
// delete that Lease, as for a member, and Kubernetes then deletes the object.

import type { Beat, Written } from '../../heartbeat/beat.js';
import type { HeartbeatLoop } from '../../heartbeat/loop.js';
import type { Terms } from '../../heartbeat/rules/terms.js';
import type { Listener } from '../../heartbeat/subject.js';
import { withMetadata, type KubeObject } from '../../kube/objects.js';
import { blankLease, type Lease } from '../../lease/lease.js';
import type { Client } from '../../store/client.js';
import { checkAllowed } from '../../store/errors.js';
import { MemberSubject } from '../member/subject.js';
import { overruledConsent, readNamespace } from '../namespace/veto.js';
import {
  isKept,
  objectScope,
  readObject,
  resourceOf,
  titleOf,
  type Dependent,
  type ObjectScope,
} from '../objects/dependents.js';
import { disown } from '../objects/marked.js';
import { Adoption, checkPlace, type Verdict } from './adoption.js';
import { leaseNameFor } from './lease.js';
import { isDependent, overrulings, owning, withOverruled } from './rules/ownership.js';

interface Findings {
  readonly scope: ObjectScope;
  readonly object: Dependent;
  readonly verdict: Verdict;
  /** What to tell the user once the Lease is written. */
  readonly warnings: readonly (string | undefined)[];
}

export class OwnerSubject extends MemberSubject {
  private constructor(
    terms: Terms,
    private readonly findings: Findings,
    private readonly listener: Listener,
  ) {
    super(findings.scope.client, terms, { watch: true });
  }

  /** Checks that the object can be adopted, and changes nothing. `asked.name` is the object's. */
  static async open(
    client: Client,
    asked: Terms,
    type: string,
    listener: Listener,
  ): Promise<OwnerSubject> {
    const { namespace, force = false } = asked;
    const scope = objectScope({ client, namespace });
    const object = await readObject(scope, { kind: type, name: asked.name });
    const name = leaseNameFor(object.type, asked.name);
    const title = titleOf(object);
    checkPlace(scope, object);
    const [place, found] = await Promise.all([
      readNamespace(client, namespace),
      client.leases(namespace).find(name),
    ]);
    // A dry run stores nothing, so any UID stands in for that of a Lease that is yet to be made.
    const standIn = found ?? withMetadata(blankLease(namespace, name), { uid: 'not-yet-made' });
    const warning = `${title} is kept, and will not be deleted: --force ties it again`;
    const verdict: Verdict =
      isKept(object) && !force && !isDependent(object, standIn)
        ? { kind: 'marked', goes: false, warning }
        : await new Adoption(scope, standIn, force).check(object);
    const warnings = [verdict.warning, verdict.goes ? overruledConsent(place, title) : undefined];
    return new OwnerSubject({ ...asked, name }, { scope, object, verdict, warnings }, listener);
  }

  get title(): string {
    return titleOf(this.findings.object);
  }

  get #isAdopted(): boolean {
    return ['adopt', 'adopted'].includes(this.findings.verdict.kind);
  }

  override async next(beat: Beat): Promise<Lease> {
    const { seen, last } = beat;
    if (seen && !last) checkAllowed(seen.lease, 'adopt', this.terms.force);
    // Only the first write records the object, which may be kept later.
    const titles = this.#isAdopted && !last ? [this.title] : [];
    const lease = owning(await super.next(beat), titles);
    return withOverruled(
      lease,
      titles.flatMap((title) => overrulings(title, this.findings.object.metadata)),
    );
  }

  async arm({ lease }: Written): Promise<KubeObject | undefined> {
    const { scope, object, verdict, warnings } = this.findings;
    for (const text of warnings) if (text) this.listener.onWarning(text);
    const adoption = new Adoption(scope, lease, this.terms.force ?? false);
    if (verdict.kind === 'release') await disown(scope, object);
    const adopted = this.#isAdopted && !this.client.dryRun ? await adoption.adopt(object) : object;
    return verdict.goes ? adopted : undefined;
  }

  override watch(loop: HeartbeatLoop): void {
    const { scope, object } = this.findings;
    super.watch(loop);
    loop.endWith(resourceOf(scope, object.type), object, this.title);
  }
}
