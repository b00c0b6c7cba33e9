#include "base/host_limits.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <thread>

#include "base/cgroup.h"
#include "support/scratch_folder.h"

namespace keel::test {
namespace {

constexpr std::size_t kNone = CgroupLimits::kNone;

// A made-up /proc and /sys.
class HostLimits : public testing::Test {
 protected:
  void write(const std::string& file, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root + file).parent_path());
    folder_.write(file, text + "\n");
  }

  void mount(const std::string& top, const std::string& point, const std::string& type,
             const std::string& options = "nsdelegate") {
    mounts_ += fmt::format("\n30 21 0:26 {} {} rw,nosuid shared:4 - {} cgroup rw,{}", top, point,
                           type, options);
    write("/proc/self/mountinfo", mounts_);
  }

  void join_version2(const std::string& group) {
    write("/proc/self/cgroup", "0::" + group);
    mount("/", "/sys/fs/cgroup", "cgroup2");
  }

  // With an empty version 2 beside it, as systemd mounts them.
  void join_version1(const std::string& group, const std::string& top) {
    write("/proc/self/cgroup",
          fmt::format("5:cpuset:/\n4:memory:{0}\n3:cpu,cpuacct:{0}\n0::/", group));
    mount("/", "/sys/fs/cgroup/unified", "cgroup2");
    mount("/", "/sys/fs/cgroup/cpuset", "cgroup", "cpuset");
    mount(top, "/sys/fs/cgroup/cpu,cpuacct", "cgroup", "cpu,cpuacct");
    mount(top, "/sys/fs/cgroup/memory", "cgroup", "memory");
  }

  void set_version1_quota(const std::string& group, const std::string& quota) {
    write("/sys/fs/cgroup/cpu,cpuacct" + group + "/cpu.cfs_quota_us", quota);
    write("/sys/fs/cgroup/cpu,cpuacct" + group + "/cpu.cfs_period_us", "100000");
  }

  CgroupLimits limits() const { return read_cgroup_limits(root); }

 private:
  ScratchFolder folder_;
  std::string mounts_ = "21 1 8:1 / / rw - ext4 /dev/sda1 rw";

 protected:
  const std::string root = folder_.path();
};

TEST_F(HostLimits, AreTheMachinesWithoutControlGroups) {
  write("/proc/meminfo", "MemTotal: 8 kB\nMemFree: 1 kB\nMemAvailable: 4 kB");
  EXPECT_EQ(limits().cores, kNone);
  EXPECT_EQ(total_host_memory(root), 8192);
  EXPECT_EQ(available_host_memory(root), 4096);
}

TEST_F(HostLimits, Version2InANamespace) {
  join_version2("/");
  write("/sys/fs/cgroup/cpu.max", "max 100000");
  write("/sys/fs/cgroup/memory.max", "max");
  EXPECT_EQ(limits().cores, kNone);
  EXPECT_EQ(limits().memory, kNone);

  write("/proc/meminfo", "MemTotal: 8 kB\nMemAvailable: 4 kB");
  write("/sys/fs/cgroup/cpu.max", "125000 50000");
  write("/sys/fs/cgroup/memory.max", "1000");
  write("/sys/fs/cgroup/memory.stat", "anon 100\nfile 700\nshmem 20\nanon_thp 50");
  EXPECT_EQ(limits().cores, 3);
  EXPECT_EQ(total_host_memory(root), 1000);
  EXPECT_EQ(available_host_memory(root), 880);

  write("/sys/fs/cgroup/memory.high", "110");
  EXPECT_EQ(total_host_memory(root), 110);
  EXPECT_EQ(available_host_memory(root), 0);
}

TEST_F(HostLimits, Version2TakesTheTightestOfAGroupAndItsParents) {
  join_version2("/pods/a:b/keel");
  write("/sys/fs/cgroup/pods/cpu.max", "400000 100000");
  write("/sys/fs/cgroup/pods/a:b/cpu.max", "max 100000");
  write("/sys/fs/cgroup/pods/a:b/keel/cpu.max", "600000 100000");
  write("/sys/fs/cgroup/pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(limits().cores, 4);
  write("/sys/fs/cgroup/pods/a:b/keel/cpu.max", "200000 100000");
  EXPECT_EQ(limits().cores, 2);

  // The parent's limit is looser, but its other children have taken most of it.
  write("/sys/fs/cgroup/pods/memory.max", "5000");
  write("/sys/fs/cgroup/pods/memory.stat", "anon 4700");
  write("/sys/fs/cgroup/pods/a:b/keel/memory.max", "1000");
  write("/sys/fs/cgroup/pods/a:b/keel/memory.stat", "anon 100");
  EXPECT_EQ(limits().memory, 1000);
  EXPECT_EQ(limits().free_memory, 300);
}

TEST_F(HostLimits, Version2MountedFromAContainersGroupUnderEscapedNames) {
  write("/proc/self/cgroup", R"(0::/a\x2db.scope/keel)");
  mount(R"(/a\134x2db.scope)", R"(/my\040groups)", "cgroup2");
  write("/my groups/keel/cpu.max", "300000 100000");
  EXPECT_EQ(limits().cores, 3);
}

TEST_F(HostLimits, IgnoreAMountOfSomeOtherGroup) {
  write("/proc/self/cgroup", "0::/docker/abc");
  mount("/docker/ab", "/sys/fs/cgroup", "cgroup2");
  write("/sys/fs/cgroup/cpu.max", "100000 100000");
  EXPECT_EQ(limits().cores, kNone);
}

TEST_F(HostLimits, Version1OnAHost) {
  join_version1("/slice/keel", "/");
  set_version1_quota("", "-1");
  set_version1_quota("/slice/keel", "-1");
  EXPECT_EQ(limits().cores, kNone);
  set_version1_quota("/slice", "250000");
  EXPECT_EQ(limits().cores, 3);

  write("/sys/fs/cgroup/memory/slice/keel/memory.limit_in_bytes", "9223372036854771712");
  write("/sys/fs/cgroup/memory/slice/memory.limit_in_bytes", "1000");
  write("/sys/fs/cgroup/memory/slice/memory.stat", "rss 0\nshmem 0\ntotal_rss 300\ntotal_shmem 50");
  EXPECT_EQ(limits().memory, 1000);
  EXPECT_EQ(limits().free_memory, 650);
}

TEST_F(HostLimits, Version1InAContainerWithoutANamespace) {
  join_version1("/docker/abc", "/docker/abc");
  set_version1_quota("", "200000");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  write("/sys/fs/cgroup/memory/memory.stat", "hierarchical_memory_limit 1000\ntotal_rss 300");
  EXPECT_EQ(limits().cores, 2);
  EXPECT_EQ(limits().memory, 1000);
  EXPECT_EQ(limits().free_memory, 700);
}

TEST_F(HostLimits, CoresKeepToTheQuotaTheMaskAndTheTopology) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  if (CPU_COUNT(&allowed) < 2) GTEST_SKIP() << "one processor is within every limit";
  EXPECT_EQ(usable_cores(root), CPU_COUNT(&allowed));

  std::thread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cores(root), 1);
  }).join();

  join_version1("/", "/");
  set_version1_quota("", "50000");
  EXPECT_EQ(usable_cores(root), 1);

  set_version1_quota("", "-1");
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    write(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
          "0-1023");
  }
  EXPECT_EQ(usable_cores(root), 1);
}

}  // namespace
}  // namespace keel::test
