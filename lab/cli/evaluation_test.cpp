// Evaluation, number types and the built-in matrix, on the real engine as users run it. Nothing here judges a
// time.
#include <set>

#include "lab/cli/testing.h"

namespace inferlab::lab {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

class Evaluation : public LabTest {
 protected:
  Evaluation() {
    shell("lab-engine synth toy --type f32 -o exact.gguf && lab-engine synth toy --type q4_0 -o rough.gguf");
    std::string text;
    for (int i = 0; i < 20; ++i) text += fmt::format("line {} of a text\n", i * i);
    folder_.write("repo/text", text);
    folder_.write(
        "repo/tasks",
        "He sat down\n2\nand ate.\nin a rush\nat last\nso\nIt rained\n0\nall day\nfrogs\non us\nagain\n");
  }

  Finished engine(const std::string& arguments) { return shell("lab-engine " + arguments + " -t 1"); }

  json engine_json(const std::string& arguments) {
    const Finished result = engine(arguments + " --json");
    if (!result.ok) throw std::runtime_error(result.err);
    return json::parse(result.out);
  }

  std::string refusal(const std::string& arguments) {
    const Finished result = engine(arguments);
    return result.ending == "exit code 2" ? result.err : "it ended with " + result.ending;
  }
};

TEST_F(Evaluation, ATextOrTasksFromWindowsGiveTheSameResult) {
  for (const auto& [file, flags] : {std::pair{"text", "-c 32"}, {"tasks", "--hellaswag"}}) {
    shell(fmt::format(R"((printf '\357\273\277'; sed 's/$/\r/' {0}) > windows; head -c -1 {0} > unended)",
                      file));
    const std::string command = fmt::format("perplexity -m rough.gguf {} -f ", flags);
    const json clean = engine_json(command + file);
    EXPECT_EQ(engine_json(command + "windows"), clean);
    EXPECT_EQ(engine_json(command + "unended"), clean);
  }
}

TEST_F(Evaluation, ABaseFileStandsForItsModelAndText) {
  const json exact = engine_json("perplexity -m exact.gguf -f text -c 32 --kv f32 --kl-divergence-base base");
  const json saved = engine_json("perplexity -m rough.gguf --kl-divergence --kl-divergence-base base");
  const json live = engine_json("perplexity -m rough.gguf -f text -c 32 --reference exact.gguf");
  EXPECT_EQ(saved["perplexity"], live["perplexity"]);
  EXPECT_NEAR(live["reference_perplexity"], exact["perplexity"], 0.01);
  EXPECT_GT(live["kl_divergence"], 1e-4);
  EXPECT_NEAR(saved["kl_divergence"], live["kl_divergence"], 1e-5);
  EXPECT_GT(live["flips"], 0);
  EXPECT_NEAR(saved["flips"], live["flips"], 0.02);
}

TEST_F(Evaluation, NarrowerActivationsAndCachesDivergeMore) {
  const auto divergence = [&](const std::string& flags) -> double {
    return engine_json("perplexity -m exact.gguf -f text -c 32 --reference exact.gguf " +
                       flags)["kl_quantiles"]["1"];
  };
  EXPECT_EQ(divergence("--kv f32 --activations f32"), 0);
  const double bf16 = divergence("--kv f32 --activations bf16");
  EXPECT_GT(bf16, 0);
  EXPECT_GT(divergence("--kv f32 --activations int8"), bf16);
  EXPECT_GT(divergence("-ctk q8_0 -ctv q8_0"), divergence("--kv f16"));
}

TEST_F(Evaluation, ConvertWeighsByAnImportanceMatrixAndCachesByIt) {
  ASSERT_TRUE(engine("imatrix -m exact.gguf -f text -c 32").ok);
  ASSERT_TRUE(engine("imatrix -m exact.gguf -f text -c 32 --chunks 1 -o short.gguf").ok);
  std::set<std::string> files;
  for (const std::string flags :
       {"", "--imatrix imatrix.gguf", "--imatrix short.gguf", "--imatrix ./short.gguf"}) {
    files.insert(engine("convert exact.gguf --type q4_0 --cache converted " + flags).out);
  }
  EXPECT_THAT(files, AllOf(testing::SizeIs(3), testing::Each(HasSubstr(".gguf"))));
}

TEST_F(Evaluation, EachSequenceIsWhatItsSeedGivesAlone) {
  const std::string command = "generate -m exact.gguf -p abc -n 6 --ignore-eos --kv f32 ";
  EXPECT_EQ(engine(command + "-s 4 -np 2").out,
            fmt::format("sequence 0:\n{}\nsequence 1:\n{}", engine(command + "-s 4").out,
                        engine(command + "-s 5").out));
}

TEST_F(Evaluation, BadInputIsNamedAndOverwritesNothing) {
  const std::string before = shell("cksum text exact.gguf").out;
  const std::string ppl = "perplexity -m rough.gguf ";
  ASSERT_TRUE(engine(ppl + "-f text -c 32 --kl-divergence-base base").ok);
  folder_.write("repo/latin1", "caf\xe9");
  EXPECT_THAT(refusal(ppl), HasSubstr("give a text with -f"));
  EXPECT_THAT(refusal(ppl + "-f text"), HasSubstr("a context of 512 needs at least 1024"));
  EXPECT_THAT(refusal(ppl + "-f latin1"), HasSubstr("latin1 is not UTF-8"));
  EXPECT_THAT(refusal(ppl + "-f text --hellaswag"), HasSubstr("text: line 2 is"));
  EXPECT_THAT(refusal(ppl + "-f tasks --hellaswag -c 4"), HasSubstr("and the context holds 4"));
  EXPECT_THAT(refusal(ppl + "-f text -c 32 -ctk q8_0"), HasSubstr("keys and values have one type"));
  EXPECT_THAT(refusal(ppl + "-f text -c 32 --kl-divergence-base exact.gguf"),
              HasSubstr("would be overwritten"));
  EXPECT_THAT(refusal(ppl + "-c 16 --kl-divergence --kl-divergence-base base"), HasSubstr("a context of 32"));
  shell("tac text > other");
  EXPECT_THAT(refusal(ppl + "-f other --kl-divergence --kl-divergence-base base"), HasSubstr("other tokens"));
  EXPECT_THAT(refusal("imatrix -m exact.gguf -f text -c 32 -o text"), HasSubstr("is an input too"));
  EXPECT_THAT(refusal("convert exact.gguf out.gguf --imatrix text"), HasSubstr("not an importance matrix"));
  EXPECT_THAT(lab("run -m toy --kv q4_0"), AllOf(StartsWith("2: "), HasSubstr("unknown KV type \"q4_0\"")));
  EXPECT_THAT(lab("run -m toy --test ppl3"), AllOf(StartsWith("2: "), HasSubstr("at least 4 tokens")));
  EXPECT_THAT(lab("run -m exact.gguf --test ppl512 -f text"),
              AllOf(StartsWith("2: "), HasSubstr("needs at least 1024")));
  EXPECT_EQ(shell("cksum text exact.gguf").out, before);
}

TEST_F(Evaluation, TheLabsTestsAreCheckedAndAllocateNothing) {
  for (const std::string flags : {"-m toy,toy-qwen3moe", "-m rough.gguf -f text --tasks tasks"}) {
    const json cells =
        lab_json("run --test ppl16,kld16,imatrix16,hellaswag2,np3@d8 -t 1 -r 1 " + flags)["cells"];
    EXPECT_GE(cells.size(), 5);
    for (const json& cell : cells) {
      SCOPED_TRACE(cell["id"]);
      ASSERT_GT(cell["value"], 0) << cell;
      const json& metrics = cell["metrics"];
      // The scratch for experts grows when a batch spreads over them as none did before.
      EXPECT_TRUE(metrics["allocations"] == 0 || cell["axes"]["model"] == "toy-qwen3moe") << metrics;
      EXPECT_LT(metrics.value("squared_error", metrics.value("kl_divergence", 1.0)), 2e-3);
    }
  }
}

TEST_F(Evaluation, TheLabShowsSpeedAgainstTheEnginesOwnFiguresOfQuality) {
  shell("cat text text text text text > long");
  const std::string run = "run -m exact.gguf --type f16,q8_0,q4_0 -p 0 -n 2 -t 1 -r 1 -f long";
  const json forms = lab_json(run)["quality"];
  ASSERT_EQ(forms.size(), 4);
  EXPECT_EQ(forms[0]["id"], "engine/exact/stored/auto/cpu/tdefault/ppl512/activations=f32/kv=f32/text=long");
  EXPECT_LT(forms[1]["kl_divergence"], forms[2]["kl_divergence"]);
  EXPECT_LT(forms[2]["kl_divergence"], forms[3]["kl_divergence"]);
  EXPECT_EQ(forms[3]["speeds"][0]["id"], "engine/exact/q4_0/auto/cpu/t1/tg2");

  engine("convert exact.gguf q4_0.gguf --type q4_0");
  const json direct = engine_json("perplexity -m q4_0.gguf -f long --reference exact.gguf");
  for (const char* key : {"tokens", "perplexity", "perplexity_error"})
    EXPECT_EQ(forms[3][key], direct[key]) << key;
  EXPECT_NEAR(forms[3]["kl_divergence"], direct["kl_divergence"], 1e-5);
  EXPECT_FALSE(lab_json(run + " --no-quality").contains("quality"));
  EXPECT_THAT(lab("run -m toy --type f16,q4_0 -p 0 -n 2 -t 1 -r 1"),
              AllOf(HasSubstr("speed against quality: toy"), HasSubstr("126 seeded tokens")));
}

using Coverage = LabTest;

std::set<std::string> names_in(const json& list) {
  std::set<std::string> names;
  for (const auto& [key, value] : list.items())
    names.insert(list.is_object() ? key : value.get<std::string>());
  return names;
}

std::string architecture(const json& shape) {
  return shape["architecture"].get<std::string>() + (shape["experts"] > 0 ? " with experts" : "");
}

TEST_F(Coverage, TheBuiltInMatrixHasAllThatTheEngineKnows) {
  const json known = json::parse(shell("lab-engine list").out);
  const json cells = lab_json("run --matrix --dry-run")["cells"];
  // The gate's time goes with the cells that one host can run.
  const auto runs_on_x86 = [](const json& cell) {
    return !cell["axes"].value("isa", "").starts_with("neon");
  };
  EXPECT_LE(std::count_if(cells.begin(), cells.end(), runs_on_x86), 170);
  std::map<std::string, std::set<std::string>> used{{"activations", {"auto"}}, {"kv", {"f16"}}};
  for (const json& cell : cells) {
    const json& axes = cell["axes"];
    for (const auto& [axis, value] : axes.items()) used[axis].insert(value.get<std::string>());
    const std::string test = axes["test"];
    used["kind"].insert(test.substr(0, test.find_first_of("0123456789")));
    if (axes.value("kernel", "").starts_with("attention")) used["kv"].insert(axes.value("type", ""));
    if (const std::string model = axes.value("model", ""); !model.empty()) {
      used["architecture"].insert(architecture(known["shapes"][model.substr(0, model.find(':'))]));
    }
  }
  using testing::IsSupersetOf;
  EXPECT_EQ(used["type"], names_in(known["types"]));
  EXPECT_THAT(used["isa"], IsSupersetOf(names_in(known["isas"])));
  EXPECT_EQ(used["activations"], names_in(known["activations"]));
  EXPECT_EQ(used["kv"], names_in(known["kv_types"]));
  EXPECT_THAT(used["backend"], testing::Contains("blas"));
  EXPECT_THAT(used["kind"], IsSupersetOf({"pp", "tg", "np", "ppl", "kld", "hellaswag", "imatrix"}));
  for (const json& shape : known["shapes"])
    EXPECT_TRUE(used["architecture"].contains(architecture(shape))) << shape;
}

// Routes depend on the types, the operations and the batch, which small shapes have as large ones do.
TEST_F(Coverage, NoCellWithAVectorIsaTakesAScalarRoute) {
  const json known = json::parse(shell("lab-engine list").out);
  const auto ask = [&](const std::vector<json>& requests) {
    std::string lines;
    for (const json& request : requests) lines += request.dump() + '\n';
    std::istringstream out(shell("lab-worker-engine < " + folder_.write("requests", lines).string()).out);
    std::vector<json> replies;
    for (std::string line; std::getline(out, line);) replies.push_back(json::parse(line));
    return replies;
  };
  const json listing = ask({{{"op", "list"}}}).at(0);
  const json& offers = listing["offers"];
  std::set<std::string> isas = names_in(offers["isa"]);
  isas.erase("scalar");
  if (isas.empty()) GTEST_SKIP() << "this build has no vector kernels for this host";

  const auto check = [&](const std::string& model, const std::string& type,
                         const std::vector<json>& settings) {
    ASSERT_TRUE(shell(fmt::format("lab-engine synth {}:2 --type {} -o m.gguf", model, type)).ok)
        << model << type;
    std::vector<json> requests;
    for (const std::string& isa : isas) {
      for (json cell : settings) {
        for (const char* test : {"tg1", "np3", "ppl34"}) {
          cell.update({{"model", model}, {"type", type}, {"isa", isa}, {"threads", "1"}, {"test", test}});
          requests.push_back({{"op", "prepare"}, {"cell", cell}, {"input", "m.gguf"}});
          requests.push_back({{"op", "profile"}, {"index", 0}});
        }
      }
    }
    const std::vector<json> replies = ask(requests);
    ASSERT_EQ(replies.size(), requests.size()) << model << type;
    for (size_t i = 0; i < replies.size(); i += 2) {
      ASSERT_THAT(replies[i + 1].dump(), AllOf(HasSubstr("attention."), testing::Not(HasSubstr(".scalar\""))))
          << requests[i] << replies[i];
    }
  };
  std::vector<json> products;
  std::set<std::string> backends = names_in(offers["backend"]);
  for (const json& device : listing["devices"]) backends.erase(device["backend"]);  // these have no ISA
  products.reserve(backends.size());
  for (const std::string& name : backends) products.push_back({{"backend", name}});
  for (const std::string& name : names_in(known["activations"])) {
    if (name != "auto" && name != "f16") products.push_back({{"activations", name}});
  }
  std::vector<json> caches;
  for (const std::string& name : names_in(known["kv_types"])) caches.push_back({{"kv", name}});
  for (const std::string& type : names_in(known["formats"])) check("toy", type, products);
  for (const std::string& shape : names_in(known["shapes"])) {
    if (shape.starts_with("toy")) check(shape, "q4_k_m", caches);
  }
}

}  // namespace
}  // namespace inferlab::lab
