import { expect } from 'chai';
import fc from 'fast-check';
import { parseManifests } from '../../../plugin/commands/heartbeat/manifests.js';
import {
  APPLY_PATCH,
  bodyOf,
  requestTargetOf,
} from '../../../plugin/commands/heartbeat/write-body.js';

const PROTOBUF = 'application/vnd.kubernetes.protobuf';
const OWNER = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', name: 'env', uid: 'u' };
const OWNERS = `"ownerReferences":${JSON.stringify([OWNER])}`;

function request(line: string, body: string | Buffer = '', contentType = 'application/json') {
  const [method, url] = line.split(' ');
  const { pathname: path, searchParams: query } = new URL(url, 'http://relay');
  return { method, path, query, headers: {}, contentType, body: Buffer.from(body) };
}

const posted = (body: string | Buffer, type?: string) => bodyOf(request('POST /', body, type));
const owned = (body: string | Buffer, type?: string) => posted(body, type).withOwners!([OWNER]);

describe("a relayed request's target", () => {
  const rows = [
    ['POST /api/v1/namespaces/n/pods', 'write pods.v1. n'],
    ['PUT /api/v1/namespaces/n', 'write namespaces.v1. n'],
    ['PATCH /apis/g.io/v1/roles/a%3Ab', 'write roles.v1.g.io a:b'],
    ['DELETE /api/v1/namespaces/n/pods/a', 'delete pods.v1. n a'],
    ['GET /api/v1/namespaces/n/pods/a'],
    ['POST /api/v1/namespaces/n/pods?dryRun=All'],
    ['POST /api/v1/namespaces/n/pods/a/eviction'],
    ['PATCH /apis/g.io/v1/widgets/a/status'],
    ['PUT /api/v1/namespaces/n/finalize'],
  ];
  for (const [line, expected] of rows) {
    it(`is ${expected ?? 'none'} for ${line}`, () => {
      const target = requestTargetOf(request(line));
      expect(target && Object.values(target).filter(Boolean).join(' ')).to.equal(expected);
    });
  }
});

describe('a relayed body that gets an owner', () => {
  const around = {
    'no apiVersion or kind': '"data":{"é":"é"}',
    'numbers that a double would change': '"n":[9007199254740993,1e400,1.0,-0]',
    'the look of a List': '"kind":"AllowList","items":[{"metadata":{"name":"b"}}]',
    'the word metadata elsewhere': '"a":"metadata","b":{},"c":["metadata",{}],"d":"\\\\\\"{"',
    'so many values that indenting would pass the limit': `"n":[${'1,'.repeat(600_000)}1]`,
  };
  for (const [what, rest] of Object.entries(around)) {
    it(`keeps all but its metadata as it was, with ${what}`, () => {
      const json = (more: string) => `{${rest}, "metadata" : {"name":"a"${more}}\n,${rest}}`;
      expect(owned(json('')).toString() === json(`,${OWNERS}`)).to.equal(true);
    });
  }

  it('keeps the meaning of any JSON, and its other owners', () => {
    const extra = fc.dictionary(fc.string(), fc.jsonValue({ stringUnit: 'binary' }));
    const other = { ...OWNER, uid: 'other' };
    const property = fc.property(extra, fc.string({ unit: 'binary' }), (rest, text) => {
      const json = (ownerReferences: object[]) => {
        const metadata = { name: '', generateName: 'a-', annotations: { text }, ownerReferences };
        return JSON.stringify({ ...rest, metadata, spec: rest });
      };
      expect(JSON.parse(owned(json([other])).toString())).to.eql(JSON.parse(json([other, OWNER])));
    });
    fc.assert(property, { seed: 1 });
  });

  it('keeps the meaning of YAML', () => {
    const yaml = 'apiVersion: v1\nkind: A\nmetadata: {name: a}\ns: [9007199254740993, yes, "no"]';
    const [object] = parseManifests(owned(yaml, APPLY_PATCH), 'it');
    expect(object).to.deep.include({ s: [9007199254740993n, true, 'no'] });
    expect(object.metadata.ownerReferences).to.eql([OWNER]);
  });

  it('keeps each byte of a protobuf object, whatever its size and its other fields', () => {
    const field = (tag: number, value: Buffer) => {
      const length: number[] = [];
      for (let left = value.length; left > 0; left >>= 7)
        length.push((left & 127) | (left > 127 ? 128 : 0));
      return Buffer.concat([Buffer.from([tag, ...length]), value]);
    };
    const minusOne = Buffer.from(`18${'ff'.repeat(9)}01`, 'hex');
    const type = field(0x0a, field(0x0a, Buffer.from('v1')));
    for (const size of [1, 127, 128, 16_384, 2 ** 21]) {
      const metadata = field(0x0a, field(0x0a, Buffer.from('a')));
      const raw = Buffer.concat([metadata, minusOne, field(0x7a, Buffer.alloc(size, 255))]);
      const body = Buffer.concat([Buffer.from('k8s\0'), type, field(0x12, raw)]);
      const amended = owned(body, PROTOBUF);
      expect([amended.includes(type), amended.includes(raw)]).to.eql([true, true]);
      expect(posted(amended, PROTOBUF).metadata).to.deep.include({
        name: 'a',
        ownerReferences: [OWNER],
      });
      expect(() => posted(body.subarray(0, -1), PROTOBUF)).to.throw('malformed');
    }
  });

  it('is refused if it cannot be read', () => {
    expect(() => posted('{"metadata":')).to.throw('not JSON');
    expect(() => posted('{"metadata":{"ownerReferences":[null]}}')).to.throw('Expected Object');
    expect(() => posted('', 'application/cbor')).to.throw('send JSON');
  });
});
