import { expect } from 'chai';
import { Ancestry } from '../../../shared/subjects/owner/ancestry.js';

const reference = (name: string) =>
  name === 'lease'
    ? { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', name, uid: name }
    : { apiVersion: 'v1', kind: 'Secret', name, uid: name };

describe("where the lines of an object's owners end", () => {
  const cases: [string, Record<string, string>, string, string?][] = [
    ['at one Lease, by two ways', { x: 'a b', a: 'lease', b: 'a' }, 'lease'],
    ['at an owner that has none', { x: 'lease a', a: 'b', b: '' }, 'lease b'],
    ['at an owner that cannot be read', { x: 'unseen' }, 'unseen'],
    ['at itself, if it owns its owner', { x: 'lease a', a: 'x' }, 'lease x'],
    ['at an owner that is known to go', { x: 'a', a: 'b', b: '' }, 'a', 'a'],
  ];
  for (const [title, owners, expected, end] of cases) {
    it(title, async () => {
      const find = async (name: string) => {
        const ownerReferences = owners[name]?.split(' ').filter(Boolean).map(reference);
        return ownerReferences && { metadata: { name, uid: name, ownerReferences } };
      };
      const scope = {
        client: { resource: () => ({ find }) },
        discovery: { lookUpExactly: async () => ({}) },
      };
      const roots = await new Ancestry(scope as never).rootsOf(
        await find('x'),
        new Set([end ?? '']),
      );
      expect(roots.map(({ name }) => name).join(' ')).to.equal(expected);
    });
  }
});
