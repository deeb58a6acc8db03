// The metadata of an object in Kubernetes' protobuf encoding, which Go's typed clients send. The
// field numbers are those of apimachinery's generated.proto. No other part of the object is decoded.
// Those clients cannot be made to send JSON: after a 415 they fall back only from CBOR.

import type { Labels, Metadata, OwnerReference } from './objects.js';

const MAGIC = Buffer.from('k8s\0');
const VARINT = 0;
const LENGTH_DELIMITED = 2;

const ENVELOPE = { type: 1, raw: 2 };
const OBJECT = { metadata: 1 };
const METADATA = { name: 1, generateName: 2, labels: 11, annotations: 12, ownerReferences: 13 };
const MAP_ENTRY = { key: 1, value: 2 };
const OWNER = { kind: 1, name: 3, uid: 4, apiVersion: 5, blockOwnerDeletion: 7 };

/** Each value of one length-delimited field. */
function valuesOf(message: Buffer, field: number): Buffer[] {
  let offset = 0;
  const readVarint = (): number => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = message.readUInt8(offset++);
      value += (byte % 128) * scale;
      if (byte < 128) return value;
    }
  };
  const values: Buffer[] = [];
  while (offset < message.length) {
    const tag = readVarint();
    const number = readVarint();
    if (tag % 8 === VARINT) continue;
    if (tag % 8 !== LENGTH_DELIMITED || offset + number > message.length)
      throw new Error('the protobuf is malformed');
    if (Math.floor(tag / 8) === field) values.push(message.subarray(offset, offset + number));
    offset += number;
  }
  return values;
}

/** Protobuf merges the values of a field that is not repeated. */
function valueOf(message: Buffer, field: number): Buffer {
  return Buffer.concat(valuesOf(message, field));
}

function textOf(message: Buffer, field: number): string {
  return valuesOf(message, field).at(-1)?.toString() ?? '';
}

function mapOf(message: Buffer, field: number): Labels {
  return Object.fromEntries(
    valuesOf(message, field).map((entry) => [
      textOf(entry, MAP_ENTRY.key),
      textOf(entry, MAP_ENTRY.value),
    ]),
  );
}

function varint(value: number): number[] {
  return value < 128 ? [value] : [128 + (value % 128), ...varint(Math.floor(value / 128))];
}

function encodeField(field: number, ...parts: (Buffer | string)[]): Buffer {
  const value = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const head = [...varint(field * 8 + LENGTH_DELIMITED), ...varint(value.length)];
  return Buffer.concat([Buffer.from(head), value]);
}

function encodeOwner(owner: OwnerReference): Buffer {
  return encodeField(
    METADATA.ownerReferences,
    encodeField(OWNER.kind, owner.kind),
    encodeField(OWNER.name, owner.name),
    encodeField(OWNER.uid, owner.uid),
    encodeField(OWNER.apiVersion, owner.apiVersion),
    Buffer.from(owner.blockOwnerDeletion ? [OWNER.blockOwnerDeletion * 8 + VARINT, 1] : []),
  );
}

export function decodeMetadata(body: Buffer): Metadata {
  const metadata = valueOf(valueOf(body.subarray(MAGIC.length), ENVELOPE.raw), OBJECT.metadata);
  return {
    name: textOf(metadata, METADATA.name),
    generateName: textOf(metadata, METADATA.generateName),
    labels: mapOf(metadata, METADATA.labels),
    annotations: mapOf(metadata, METADATA.annotations),
    ownerReferences: valuesOf(metadata, METADATA.ownerReferences).map((owner) => ({
      apiVersion: textOf(owner, OWNER.apiVersion),
      kind: textOf(owner, OWNER.kind),
      name: textOf(owner, OWNER.name),
      uid: textOf(owner, OWNER.uid),
    })),
  };
}

/** Adds a second `metadata` that holds only these owners. The API server merges the two. */
export function appendOwners(body: Buffer, owners: readonly OwnerReference[]): Buffer {
  const envelope = body.subarray(MAGIC.length);
  const added = encodeField(OBJECT.metadata, ...owners.map(encodeOwner));
  return Buffer.concat([
    MAGIC,
    encodeField(ENVELOPE.type, valueOf(envelope, ENVELOPE.type)),
    encodeField(ENVELOPE.raw, valueOf(envelope, ENVELOPE.raw), added),
  ]);
}
