/** The request is well formed, but what is in the cluster rules it out. Nothing was changed. */
export class Refusal extends Error {
  override readonly name = 'Refusal';
}
