// The name of a device.
#pragma once

#include "common.h"

namespace mgb {

class CompNode {
public:
    enum class DeviceType {
        UNSPEC = 0,  // the CPU
        CUDA = 1,
        CPU = 2,
        CAMBRICON = 3,
        ROCM = 8,
        ATLAS = 9,
        MULTITHREAD = 11,
    };

    struct Locator {
        enum : int { DEVICE_CPU_DEFAULT = -1024, DEVICE_MULTITHREAD_DEFAULT = -1025 };

        DeviceType type = DeviceType::UNSPEC;
        int device = -1;
        union {
            int stream = 0;
            int nr_threads;  // of MULTITHREAD
        };

        // Such as xpux, cpu0, cpu:default, gpu1:0, multithread4:0 or multithread:default:4.
        static Locator parse(const std::string& name) {
            int first = -1, second = 0;
            auto matches = [&](const std::string& format, auto*... numbers) {
                int read = -1;
                std::sscanf(name.c_str(), (format + "%n").c_str(), numbers..., &read);
                return read == static_cast<int>(name.size());
            };
            auto numbered = [&](const std::string& kind) {
                return matches(kind + "x") || matches(kind + "x:%5d", &second) ||
                       matches(kind + "%5d", &first) || matches(kind + "%5d:%5d", &first, &second);
            };
            if (name == "cpu:default") return {DeviceType::CPU, DEVICE_CPU_DEFAULT, {0}};
            if (matches("multithread:default:%5d", &second))
                return {DeviceType::MULTITHREAD, DEVICE_MULTITHREAD_DEFAULT, {second}};
            if (numbered("multithread")) return {DeviceType::MULTITHREAD, second, {first}};
            if (numbered("cpu")) return {DeviceType::CPU, first, {second}};
            if (numbered("gpu")) return {DeviceType::CUDA, first, {second}};
            if (name == "xpu" || numbered("xpu")) return {DeviceType::UNSPEC, first, {second}};
            throw MegBrainError("lite has no device \"" + name + '"', LITE_ERROR_INVALID_INPUT);
        }

        bool operator==(const Locator& other) const {
            return type == other.type && device == other.device && stream == other.stream;
        }
    };

    static CompNode load(const std::string& name) { return load(Locator::parse(name)); }
    static CompNode load(const Locator& locator) {
        CompNode node;
        node.locator_ = locator;
        node.valid_ = true;
        return node;
    }
    static CompNode default_cpu() { return load("cpu:default"); }

    bool valid() const { return valid_; }
    Locator locator() const { return locator_; }
    DeviceType device_type() const {
        return locator_.type == DeviceType::UNSPEC ? DeviceType::CPU : locator_.type;
    }

    // Every call has ended its work when it returns, and memory goes back with its last owner.
    void sync() const {}
    static void sync_all() {}
    static void finalize() {}

private:
    Locator locator_;
    bool valid_ = false;
};

}  // namespace mgb
