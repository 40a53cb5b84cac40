/** Runs .omf containers. Loading and running happen off the UI thread. A failure is an OmforgeError. */

export type ErrorCode =
  'ARGUMENT' | 'INPUT' | 'UNSUPPORTED' | 'VERIFICATION' | 'MEMORY' | 'CANCELLED' | 'DEADLINE' | 'INTERNAL';
/** Its `code` is a string, unlike the number of HarmonyOS's own BusinessError. */
export interface OmforgeError extends Error {
  code: ErrorCode;
}
export type ElementType = 'float32' | 'float16' | 'int8' | 'uint8' | 'int32' | 'int64' | 'bool';
/** float16 is a Uint16Array of its bits, and bool a Uint8Array. */
export type Elements = Float32Array | Uint16Array | Int8Array | Uint8Array | Int32Array | BigInt64Array;

/** Part of an open file, as `resourceManager.getRawFd` gives it. Keep it open until `load` settles. */
export interface FilePart {
  fd: number;
  offset: number;
  length: number;
}

export interface LoadOptions {
  /** The text of verify.pem. Giving it makes a signature by that key required. */
  verifyKey?: string;
  /** 32 bytes. */
  decryptKey?: ArrayBuffer | Uint8Array;
  /** Makes a missing verifyKey an error too. */
  requireSignature?: boolean;
  backend?: 'auto' | 'cpu' | 'simulated-npu';
  memoryLimit?: number;
  threads?: number;
  /** Which of the container's input shapes to run, from 0. */
  shape?: number;
}

export interface TensorInfo {
  name: string;
  type: ElementType;
  dims: number[];
  /** Unless it is zero, an element q stands for (q - zeroPoint) * scale. */
  scale: number;
  zeroPoint: number;
}

/** A dimension that was given a range. The model's TensorInfo are those at the top of every range. */
export interface Dimension {
  name: string;
  low: number;
  high: number;
  step: number;
  /** It is the length of a cache, which starts at `low` and grows with each run. */
  followsState: boolean;
}

export interface Frame {
  pixels: ArrayBuffer | Uint8Array;
  format: 'rgb' | 'bgr' | 'rgba' | 'nv21' | 'nv12' | 'gray';
  width: number;
  height: number;
  rowStride?: number;
  chromaOffset?: number;
  chromaStride?: number;
  videoRange?: boolean;
}

export interface RunOptions {
  /** Counted from when the run starts. */
  timeoutMs?: number;
  /** For `run`, by dimension. Default: the top of each range. A frame or a clip of sound chooses its own. */
  lengths?: Record<string, number>;
  /**
   * Starts a new stream: a model with state, such as an LSTM's memory, forgets the earlier runs before this one.
   * Await each run of a stream before starting the next, since runs that wait have no fixed order.
   */
  resetState?: boolean;
}

export interface SoundOptions extends RunOptions {
  /** Fills a window that this piece leaves unfinished with silence, and runs it too. */
  end?: boolean;
}

/** What a model that was converted with --sample-rate hears: mono PCM at that rate. */
export interface SoundInfo {
  sampleRate: number;
  /** The samples that one run sees. */
  window: number;
  /** The new samples that one run needs. */
  hop: number;
}

/** Where the whole frame lies in the model's input. */
export interface Mapping {
  left: number;
  top: number;
  width: number;
  height: number;
}

export interface Result {
  outputs: Elements[];
  /** The actual shape of each output. */
  dims: number[][];
  /** Only from runFrame. */
  mapping?: Mapping;
}

export interface Fallback {
  operation: string;
  reason: string;
}

/** Inputs are copied when a call is made. Calls take effect in the order in which they were made, awaited or not. */
export interface Model {
  readonly inputs: TensorInfo[];
  readonly outputs: TensorInfo[];
  readonly dimensions: Dimension[];
  readonly classNames: string[];
  readonly version: number;
  readonly sound?: SoundInfo;
  run(inputs: Array<Elements | ArrayBuffer>, options?: RunOptions): Promise<Result>;
  runFrame(frame: Frame, options?: RunOptions): Promise<Result>;
  /**
   * Takes the next piece of a stream, of any size, and gives one result for each window that it completes. Floats run
   * from -1 to 1. After a cancellation or a timeout, part of the piece is lost: reset or restore the state.
   */
  runSound(samples: Float32Array | Int16Array, options?: SoundOptions): Promise<Result[]>;
  /** The state is what the model carries from run to run, and the sound that it has been fed. */
  resetState(): Promise<void>;
  saveState(): Promise<Uint8Array>;
  /** Takes what saveState gave for the same container and shape. */
  restoreState(state: ArrayBuffer | Uint8Array): Promise<void>;
  /** Rejects the runs that have not finished. A rejected run or runFrame has not changed the model's state. */
  cancel(): void;
  /** The operations that were meant for the NPU and run on the CPU. */
  fallbacks(): Fallback[];
  /** Frees the model once its runs have finished, without waiting for garbage collection. */
  close(): void;
}

export function load(source: string | ArrayBuffer | Uint8Array | FilePart, options?: LoadOptions): Promise<Model>;
/** Moves boxes of (x1, y1, x2, y2) from input pixels, as a detector's head gives them, to the frame's, and cuts them to it. */
export function mapBoxes(boxes: Float32Array, mapping: Mapping, frame: Frame): Float32Array;
/** The key that `omforge derive-key` gives. */
export function deriveKey(seed: ArrayBuffer | Uint8Array, appId: string): Uint8Array;
