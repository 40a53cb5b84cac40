/** Runs .omf containers. Loading and running happen off the UI thread. A failure is an OmforgeError. */

export type ErrorCode =
  'ARGUMENT' | 'INPUT' | 'UNSUPPORTED' | 'VERIFICATION' | 'MEMORY' | 'CANCELLED' | 'DEADLINE' | 'INTERNAL' |
  'DOWNGRADE' | 'DECLINED';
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

/**
 * In these and all other options, and in a Frame, a key that differs from a known one only in case or underscores is an
 * error. Any other unknown key is logged, once.
 */
export interface LoadOptions {
  /** The text of one verify.pem or several. A signature by one of them is then required. */
  verifyKey?: string;
  /** 32 bytes. */
  decryptKey?: ArrayBuffer | Uint8Array;
  /** Makes a missing verifyKey an error too. */
  requireSignature?: boolean;
  /** 'auto' uses the NPU, and 'best' also a real GPU. The CPU takes what they do not. */
  backend?: 'auto' | 'cpu' | 'simulated-npu' | 'opencl' | 'best';
  /** A GPU stores weights and tensors in 16 bits. */
  gpuHalves?: boolean;
  memoryLimit?: number;
  threads?: number;
  /** Bit n allows core n. */
  coreMask?: number;
  /** Times each operation, for Model.profile. */
  profile?: boolean;
  /** Which of the container's input shapes to run, from 0. */
  shape?: number;
}

export interface InstallOptions extends LoadOptions {
  allowDowngrade?: boolean;
  /**
   * The model is on trial until Model.confirm, and this many failures roll it back for good: runs that fail, or ends of
   * the app without Model.close. Default: 3. With 0 there is no trial.
   */
  trialFailures?: number;
  /** Any lasting name. A container that is for a share of the devices needs it. */
  deviceId?: string;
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

/** [xx, xy, x0, yx, yy, y0] takes (x, y) to (xx * x + xy * y + x0, yx * x + yy * y + y0). */
export type Transform = number[];

export interface Rect {
  left: number;
  top: number;
  width: number;
  height: number;
}

export interface Frame {
  pixels: ArrayBuffer | Uint8Array;
  format: 'rgb' | 'bgr' | 'rgba' | 'nv21' | 'nv12' | 'gray' | 'yuv420';
  width: number;
  height: number;
  rowStride?: number;
  chromaOffset?: number;
  chromaStride?: number;
  videoRange?: boolean;
  /** The planes of 'yuv420', and the bytes from one U to the next. */
  u?: ArrayBuffer | Uint8Array;
  v?: ArrayBuffer | Uint8Array;
  chromaStep?: number;
  /** The degrees clockwise that make it upright: a multiple of 90. */
  rotation?: number;
  /** Then swaps left and right. */
  mirror?: boolean;
  /** The part of the upright frame that stands for the whole picture. */
  crop?: Rect;
  /** Or where in the upright frame each point of the input comes from. */
  warp?: Transform;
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

/** Where the upright frame, or its crop, lies in the model's input. */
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
  /** For a frame: from the model's input to the upright frame, and to the frame as it lies in memory. */
  toUpright?: Transform;
  toSensor?: Transform;
  /** Only from an Offload. If it ran here, `reason` says why. */
  ranRemotely?: boolean;
  reason?: string;
}

export type Backend = 'cpu' | 'nnrt' | 'opencl' | 'simulated-npu';
export type PowerMode = 'as-created' | 'fastest' | 'balanced' | 'saving' | 'longest-battery';

export interface OperationTime {
  name: string;
  type: string;
  backend: Backend;
  ms: number;
}

/** As omf_session_stats. It holds nothing of any input or output. */
export interface Stats {
  modelVersion: number;
  loadMs: number;
  runs: number;
  failedRuns: number;
  firstRunMs: number;
  p50Ms: number;
  p95Ms: number;
  modelBytes: number;
  peakProcessBytes: number;
  fallbackOperations: number;
}

/** Memory that runs use in place. Leave it alone until a run has settled; a second set can be filled meanwhile. */
export interface Buffers {
  readonly inputs: Elements[];
  readonly outputs: Elements[];
  /** Gives the actual shape of each output. */
  run(options?: RunOptions): Promise<number[][]>;
}

export interface PipelineOptions {
  preprocessCores?: number;
  /** For each run. */
  timeoutMs?: number;
}

export interface PipelineResult extends Result {
  /** As it was submitted. */
  time: number;
  /** If it is set, there are no outputs. */
  error?: OmforgeError;
}

export interface PipelineStats {
  submitted: number;
  completed: number;
  failed: number;
  dropped: number;
  /** Results that a newer one replaced before JavaScript was free to take them. */
  undelivered: number;
  /** How long each stage has been at its present frame. */
  preprocessBusyMs: number;
  inferenceBusyMs: number;
}

/** Keep a reference to it, since it stops when it is collected. The model's own methods work between its runs. */
export interface Pipeline {
  /** Copies the pixels, and does not wait. A frame that is still waiting is dropped. */
  submit(frame: Frame, time: number): void;
  stats(): PipelineStats;
  /** Waits for the frames under way. It rejects, naming the stage, if one stalls for longer. */
  stop(timeoutMs?: number): Promise<void>;
}

/** As omf_offload_options. */
export interface OffloadOptions {
  url: string;
  certificate?: string;
  token?: string;
  remoteTimeoutMs?: number;
  attempts?: number;
  restMs?: number;
}

/** The model's runs, done on another device if that works, and otherwise here. */
export interface Offload {
  run(inputs: Array<Elements | ArrayBuffer>, options?: RunOptions): Promise<Result>;
  runFrame(frame: Frame, options?: RunOptions): Promise<Result>;
  runSound(samples: Float32Array | Int16Array, options?: SoundOptions): Promise<Result[]>;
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
  readonly precisions: string[];
  readonly shapeCount: number;
  readonly version: number;
  readonly digest: string;
  /** Only from loadSlot: the active slot was damaged, or has just failed its trial. */
  readonly fellBack?: boolean;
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
  createBuffers(): Buffers;
  startPipeline(onResult: (result: PipelineResult) => void, options?: PipelineOptions): Promise<Pipeline>;
  /** Only in the module that is built with the network. */
  offloadTo(options: OffloadOptions): Offload;
  /** Runs once on zeros, so that the first real run is as fast as the others. */
  warmUp(): Promise<void>;
  setPowerMode(mode: PowerMode): Promise<void>;
  /** One of `precisions`. The state is kept. */
  setPrecision(name: string): Promise<void>;
  /** The operations that a device was meant to run and does not. */
  fallbacks(): Fallback[];
  /** The share of the multiply-accumulates, from 0 to 1, that a backend runs. */
  backendShare(backend: Backend): number;
  /** Of the last run. It needs the option `profile`. */
  profile(): Promise<OperationTime[]>;
  stats(): Promise<Stats>;
  /** After 'failed', the store has gone back to the earlier model, so load it again. */
  trial(): 'none' | 'running' | 'failed';
  confirm(): Promise<void>;
  /** Frees the model once its runs have finished, without waiting for garbage collection. */
  close(): void;
}

export function load(source: string | ArrayBuffer | Uint8Array | FilePart, options?: LoadOptions): Promise<Model>;
/** A folder with two slots, one of which always holds a working model. */
export function installSlot(folder: string, path: string, options?: InstallOptions): Promise<void>;
export function loadSlot(folder: string, options?: LoadOptions): Promise<Model>;
export function rollBackSlot(folder: string, options?: LoadOptions): Promise<void>;

/** For boxes of (x1, y1, x2, y2) and points of (x, y), with a Result's toUpright or toSensor. */
export function transformBoxes(boxes: Float32Array, transform: Transform): Float32Array;
export function transformPoints(points: Float32Array, transform: Transform): Float32Array;
/** Moves boxes of (x1, y1, x2, y2) from input pixels, as a detector's head gives them, to the frame's, and cuts them to it. */
export function mapBoxes(boxes: Float32Array, mapping: Mapping, frame: Frame): Float32Array;
/** The key that `omforge derive-key` gives. */
export function deriveKey(seed: ArrayBuffer | Uint8Array, appId: string): Uint8Array;
/** Reads the text of an encrypt.key file. */
export function parseKey(text: string): Uint8Array;
export const version: string;
