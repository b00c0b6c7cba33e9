#include "checkpoint/cosyvoice.h"

#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "checkpoint/config.h"
#include "checkpoint/onnx/module_weights.h"
#include "checkpoint/torch/state_dict.h"

namespace keel::cosyvoice {
namespace {

// The rest of the model's vocabulary, in the order of its ids.
constexpr const char* kAddedMarks =
    "<|endofprompt|> [breath] <strong> </strong> [noise] [laughter] [cough] [clucking] "
    "[accent] [quick_breath] <laughter> </laughter> [hissing] [sigh] [vocalized-noise] "
    "[lipsmack] [mn] <|endofsystem|> ";
// These are ARPAbet and pinyin, each in square brackets.
constexpr const char* kAddedSounds =
    "AA AA0 AA1 AA2 AE AE0 AE1 AE2 AH AH0 AH1 AH2 AO AO0 AO1 AO2 AW AW0 AW1 AW2 AY AY0 "
    "AY1 AY2 B CH D DH EH EH0 EH1 EH2 ER ER0 ER1 ER2 EY EY0 EY1 EY2 F G HH IH IH0 IH1 IH2 "
    "IY IY0 IY1 IY2 JH K L M N NG OW OW0 OW1 OW2 OY OY0 OY1 OY2 P R S SH T TH UH UH0 UH1 "
    "UH2 UW UW0 UW1 UW2 V W Y Z ZH a ai an ang ao b c ch d e ei en eng f g h i ian in ing "
    "iu ià iàn iàng iào iá ián iáng iáo iè ié iòng ióng iù iú iā iān iāng iāo iē iě iōng "
    "iū iǎ iǎn iǎng iǎo iǒng iǔ j k l m n o ong ou p q r s sh t u uang ue un uo uà uài "
    "uàn uàng uá uái uán uáng uè ué uì uí uò uó uā uāi uān uāng uē uě uī uō uǎ uǎi uǎn "
    "uǎng uǐ uǒ vè w x y z zh à ài àn àng ào á ái án áng áo è èi èn èng èr é éi én éng ér "
    "ì ìn ìng í ín íng ò òng òu ó óng óu ù ùn ú ún ā āi ān āng āo ē ēi ēn ēng ě ěi ěn ěng "
    "ěr ī īn īng ō ōng ōu ū ūn ǎ ǎi ǎn ǎng ǎo ǐ ǐn ǐng ǒ ǒng ǒu ǔ ǔn ǘ ǚ ǜ ";

}  // namespace

std::vector<StoredTensor> list_tensors(const std::string& folder) {
  constexpr std::string_view kTrainedAs = "generator.";
  std::vector<StoredTensor> all;
  for (const std::filesystem::path name : kWeightFiles) {
    const std::string path = folder / name;
    for (StoredTensor& tensor : name.extension() == ".pt"
                                    ? torch::list_state_dict(path)
                                    : onnx::module_weights(onnx::read_graph(path))) {
      if (tensor.name.starts_with(kTrainedAs)) tensor.name.erase(0, kTrainedAs.size());
      tensor.name = name.stem().string() + "." + tensor.name;
      all.push_back(std::move(tensor));
    }
  }
  return all;
}

void add_tokens(Json& tokenizer_config, const std::string& origin) {
  constexpr const char* kKey = "added_tokens_decoder";
  const Config config(tokenizer_config, origin);
  const Config added = config.section(kKey);
  if (added.empty()) config.reject(kKey, "but must have <|endoftext|>");
  std::set<std::string> known;
  int last = 0;
  for (const std::string& key : added.keys()) {
    int id = 0;
    std::from_chars(key.data(), key.data() + key.size(), id);
    last = std::max(last, std::min(id, Config::kLargest));
    known.insert(added.section(key).text("content"));
  }
  for (const char* list : {kAddedMarks, kAddedSounds}) {
    std::istringstream words(list);
    for (std::string word; words >> word;) {
      if (list == kAddedSounds) word.insert(0, 1, '[') += ']';
      if (known.contains(word)) continue;
      tokenizer_config[kKey][std::to_string(++last)] = {
          {"content", word}, {"special", true}, {"normalized", false}};
    }
  }
}

}  // namespace keel::cosyvoice
