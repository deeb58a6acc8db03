/** `value`, kept within the bounds. If they cross, `most` wins. */
export function clamp(value: number, least: number, most: number): number {
  return Math.min(Math.max(value, least), most);
}
