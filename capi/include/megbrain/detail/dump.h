// A loaded dump, and the networks that compute its outputs.
#pragma once

#include <map>
#include <set>

#include "../tensor.h"

namespace mgb {
namespace detail {

using Inputs = std::unordered_map<std::string, std::shared_ptr<HostTensorND>>;
using OptionList = std::vector<std::pair<std::string, std::string>>;

// A table that iterates as MegBrain's did, which is how lite lists the inputs. A new entry comes
// first unless its bucket is taken, so enough buckets give any order.
inline Inputs in_order(const std::vector<std::string>& names) {
    auto same = [](const std::string& name, const auto& entry) { return name == entry.first; };
    for (size_t buckets = 16;; buckets *= 2) {
        Inputs table(buckets);
        for (auto name = names.rbegin(); name != names.rend(); ++name)
            table[*name] = std::make_shared<HostTensorND>();
        if (buckets > 4096 || std::equal(names.begin(), names.end(), table.begin(), same))
            return table;
    }
}

// A network that reads its inputs from the memory of MegBrain tensors.
class Session {
public:
    Session(CompNode node, bool half, const OptionList& options) : node_(node) {
        using Type = CompNode::DeviceType;
        Type type = node.device_type();
        if (type != Type::CPU && type != Type::MULTITHREAD && type != Type::CUDA)
            throw MegBrainError("lite runs on the CPU and on CUDA", LITE_ERROR_DEVICE_UNAVAILABLE);
        ::lite::Config config;
        config.device_type = type == Type::CUDA ? LITE_CUDA : LITE_CPU;
        config.device_id = type == Type::CUDA ? node.locator().device : 0;
        config.options.enable_f16_io_comp = half;
        network = std::make_shared<::lite::Network>(config);
        ::lite::Runtime::set_cpu_inplace_mode(network);
        if (type == Type::MULTITHREAD)
            ::lite::Runtime::set_cpu_threads_number(network, std::max(node.locator().stream, 1));
        for (const auto& option : options) network->set_option(option.first, option.second);
    }

    void run(const Inputs& inputs) {
        for (const auto& input : inputs) {
            const HostTensorND& given = *input.second;
            HostTensorND& bound = bound_[input.first];  // keeps the memory alive
            if (!given.shape().ndim)
                throw MegBrainError("input \"" + input.first + "\" has no shape",
                                    LITE_ERROR_INVALID_INPUT);
            if (given.raw_ptr() == bound.raw_ptr() && given.shape().eq_shape(bound.shape()) &&
                given.dtype() == bound.dtype())
                continue;
            bound.layout_ = {};  // so that it is bound again if this fails
            network->get_io_tensor(input.first, LITE_INPUT)
                ->reset(given.raw_ptr(), in_lite(given.layout()));
            bound = given;
        }
        network->forward();
        network->wait();
    }

    // On the network's memory, which it keeps alive.
    DeviceTensorND view(const std::string& name, LiteTensorPhase phase) const {
        std::shared_ptr<::lite::Tensor> whole = network->get_io_tensor(name, phase);
        DeviceTensorND result(node_);
        result.layout_ = from_lite(whole->get_layout());
        if (result.empty()) return result;
        std::shared_ptr<::lite::Tensor> owner = whole->slice({0}, {result.shape(0)});
        result.memory_ = std::shared_ptr<void>(owner, owner->get_memory_ptr());
        result.capacity_ = result.dtype().size(result.shape().total_nr_elems());
        return result;
    }

private:
    CompNode node_;
    std::unordered_map<std::string, HostTensorND> bound_;

public:
    std::shared_ptr<::lite::Network> network;  // last, so that it ends before the memory does
};

class Dump {
public:
    // `open` gives the first network its model.
    template <class Open>
    Dump(CompNode node, bool half, const OptionList& options, Open open)
        : node_(node), options_(options), first_(std::make_shared<Session>(node, half, options)) {
        open(first_->network);
        std::vector<std::string> names = first_->network->get_all_output_name();
        sessions_[key({names.begin(), names.end()}, half)] = first_;
        inputs = in_order(first_->network->get_all_input_name());
        for (const auto& input : inputs)
            input.second->copy_from(first_->view(input.first, LITE_INPUT));
    }

    const Session& first() const { return *first_; }
    CompNode comp_node() const { return node_; }

    // Programs compile for each frame, so a session stays once it is open.
    std::shared_ptr<Session> session(const std::set<std::string>& outputs, bool half) {
        std::shared_ptr<Session>& known = sessions_[key(outputs, half)];
        if (!known) {
            auto made = std::make_shared<Session>(node_, half, options_);
            made->network->set_option("outputs", "");
            for (const std::string& name : outputs) made->network->set_option("outputs", name);
            ::lite::Runtime::shared_weight_with_network(made->network, first_->network);
            known = made;
        }
        ::lite::Runtime::set_network_algo_policy(known->network, policy);
        return known;
    }

    Inputs inputs;
    LiteAlgoSelectStrategy policy = LITE_ALGO_HEURISTIC;

private:
    using Key = std::pair<std::set<std::string>, bool>;

    Key key(const std::set<std::string>& outputs, bool half) const {
        return {outputs, half && node_.device_type() == CompNode::DeviceType::CUDA};
    }

    CompNode node_;
    OptionList options_;
    std::shared_ptr<Session> first_;  // computes every output
    std::map<Key, std::shared_ptr<Session>> sessions_;
};

}  // namespace detail
}  // namespace mgb
