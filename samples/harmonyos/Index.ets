// Classifies a picture from the app's rawfile folder, which also holds model.omf and verify.pem.

import { image } from '@kit.ImageKit';
import { util } from '@kit.ArkTS';
import { resourceManager } from '@kit.LocalizationKit';
import omforge, { Model } from 'libomforge.so';

/** Turns a photo upright, as calibration does. These are the names that HarmonyOS gives EXIF's orientations 2 to 8. */
async function turnUpright(picture: image.PixelMap, source: image.ImageSource) {
  const orientation = await source.getImageProperty(image.PropertyKey.ORIENTATION).catch(() => 'Top-left');
  if (['Bottom-right', 'Bottom-left'].includes(orientation)) {
    await picture.rotate(180);
  } else if (['Right-top', 'Left-top'].includes(orientation)) {
    await picture.rotate(90);
  } else if (['Left-bottom', 'Right-bottom'].includes(orientation)) {
    await picture.rotate(270);
  }
  if (['Top-right', 'Bottom-left', 'Left-top', 'Right-bottom'].includes(orientation)) {
    await picture.flip(true, false);
  }
}

@Entry
@Component
struct Index {
  @State answer: string = '';
  private model?: Model;

  resources(): resourceManager.ResourceManager {
    return this.getUIContext().getHostContext()!.resourceManager;
  }

  async aboutToAppear() {
    const resources = this.resources();
    const verifyKey = util.TextDecoder.create().decodeToString(await resources.getRawFileContent('verify.pem'));
    const file = await resources.getRawFd('model.omf');
    try {
      // For an encrypted model, add decryptKey: omforge.deriveKey(seed, appId).
      this.model = await omforge.load(file, { verifyKey: verifyKey, threads: 2 });
    } catch (error) {
      this.answer = (error as Error).message;
    } finally {
      await resources.closeRawFd('model.omf');
    }
  }

  aboutToDisappear() {
    this.model?.close();
  }

  async classify(model: Model) {
    const file = await this.resources().getRawFileContent('picture.jpg');
    const source = image.createImageSource(file.buffer);
    let picture: image.PixelMap | undefined;
    try {
      picture = await source.createPixelMap({ desiredPixelFormat: image.PixelMapFormat.RGBA_8888, editable: true });
      await turnUpright(picture, source);
      const size = (await picture.getImageInfo()).size;
      const pixels = new ArrayBuffer(picture.getPixelBytesNumber());
      await picture.readPixelsToBuffer(pixels);

      const result = await model.runFrame({ pixels: pixels, format: 'rgba', width: size.width, height: size.height });
      const scores = Array.from(result.outputs[0] as Float32Array);
      this.answer = model.classNames[scores.indexOf(Math.max(...scores))];
    } finally {
      await picture?.release();
      await source.release();
    }
  }

  build() {
    Column({ space: 16 }) {
      Text(this.answer).fontSize(24)
      Button('Classify').onClick(() => {
        if (this.model) {
          this.classify(this.model).catch((error: Error) => {
            this.answer = error.message;
          });
        }
      })
    }
  }
}
