import { defineCommand } from '../../cli/command.js';
import { WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT } from '../../cli/exit.js';
import { Interruption } from '../../process/interruption.js';
import { HEARTBEAT_FLAGS, openFromFlags, printStart, startSession } from './start.js';

export const create = defineCommand({
  name: 'create',
  usage: 'NAME|KIND/NAME',
  summary: 'Create a Lease, or renew it if it exists',
  details:
    'It exits 75 if another holder has the Lease live. For pod/NAME it makes the pod the owner of the Lease and labels the pod for reaping: unless the Lease is renewed within its ttl, the pod is deleted. For namespace/NAME it makes the Namespace if it is missing, and lets the server delete it likewise. That needs the right to delete it, and --existing if it exists and was never armed. For any other KIND/NAME it makes a Lease that owns the object, which is deleted likewise.',
  examples: [
    ['Give pod debug two hours to live', 'kubectl lease create pod/debug --ttl 2h'],
    ['The same for a Job, with its pods', 'kubectl lease create job/backfill --ttl 2h'],
    [
      'Make or renew a preview, for three days',
      'kubectl lease create namespace/pr-42 --ttl 3d --reason "$PR_URL"',
    ],
    ['Say that a member is alive', 'kubectl lease create agent-1 --ttl 30s --label app=agent'],
  ],
  flags: { ...HEARTBEAT_FLAGS, ...WRITE_FLAGS },
  arity: [1, 1],
  completes: ['leases', 'pods', 'objects'],
  async run(invocation) {
    const opened = await openFromFlags(invocation);
    // A signal must not leave it half armed.
    const interruption = new Interruption();
    const session = await startSession(invocation, opened, interruption);
    await session.end();
    printStart(invocation, opened, session);
    return interruption.signal.aborted ? interruption.exitCode : EXIT.ok;
  },
});
