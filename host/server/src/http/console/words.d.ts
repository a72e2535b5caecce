// What the API's codes mean. The daemon makes this module from wire/words.json.

export const CAUSES: Record<string, string>;
export const FINAL_CAUSES: string[];
export const MISFITS: Record<string, string>;
export const OBSTACLES: Record<string, string>;
export const RULES: Record<string, string>;
